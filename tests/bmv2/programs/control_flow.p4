// exit, return, a switch on the action that ran, and a branch inside an action.

#include <v1model.p4>

header test_t {
    bit<8> key;
    bit<8> where;
    bit<8> path;
    bit<8> egress_path;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action leave() {
        hdr.test.path = 1;
        exit;
    }

    action discard(inout standard_metadata_t copy) {
        mark_to_drop(copy);
    }

    action choose(bit<8> limit) {
        if (hdr.test.where < limit) {
            hdr.test.path = 2;
        } else {
            hdr.test.path = 3;
        }
    }

    table steps {
        key = { hdr.test.key: exact @name("key"); }
        actions = { leave; discard(std); choose; NoAction; }
        default_action = NoAction();
    }

    apply {
        std.egress_spec = 1;
        switch (steps.apply().action_run) {
            choose: { std.egress_spec = 2; }
            NoAction: {
                if (hdr.test.where == 0) {
                    exit;
                } else if (hdr.test.where == 1) {
                    return;
                }
            }
        }
        hdr.test.path = hdr.test.path + 16;
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.test.egress_path = 1;
        if (hdr.test.where == 2) {
            exit;
        }
        hdr.test.egress_path = 2;
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), egress(), NoChecksum(), EmitAll()) main;
