// Multicast groups, known and unknown, and how they rank against a drop and a priority.

#include <v1model.p4>

header test_t {
    bit<8> group;
    bit<8> mode;
    bit<8> port;
    bit<8> replica;
    bit<8> kind;
    bit<8> queue;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (hdr.test.mode == 1) {
            mark_to_drop(std);
        }
        std.mcast_grp = (bit<16>)hdr.test.group;
        std.priority = hdr.test.queue[2:0];
        if (hdr.test.mode == 2) {
            mark_to_drop(std);
        } else if (hdr.test.mode == 3) {
            truncate(8);
        }
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.test.port = (bit<8>)std.egress_port;
        hdr.test.replica = (bit<8>)std.egress_rid;
        hdr.test.kind = (bit<8>)std.instance_type;
        hdr.test.queue = (bit<8>)std.priority;
        if (std.egress_port == std.ingress_port) {
            mark_to_drop(std);
        }
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), egress(), NoChecksum(), EmitAll()) main;
