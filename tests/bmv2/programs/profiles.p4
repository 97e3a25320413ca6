// An action profile that two tables share, and two selectors.

#include <v1model.p4>

header test_t {
    bit<6> unused;
    bit<2> key;
    bit<16> flow;
    bit<8> first;
    bit<8> second;
    bit<8> missed;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action_profile(16) marks;
    @max_group_size(8) action_selector(HashAlgorithm.crc16, 64, 14) next_hops;
    action_selector(HashAlgorithm.crc32, 64, 2) sets;
    direct_counter(CounterType.packets_and_bytes) hits;

    action mark(bit<8> value) {
        hdr.test.first = hdr.test.first + value;
    }

    action flip() {
        hdr.test.first = ~hdr.test.first;
    }

    action forward(bit<9> port) {
        std.egress_spec = port;
    }

    action tag(bit<8> value) {
        hdr.test.second = value;
    }

    table by_key {
        key = { hdr.test.key: exact @name("key"); }
        actions = { mark; flip; }
        implementation = marks;
    }

    table by_port {
        key = { std.ingress_port: ternary @name("port"); }
        actions = { flip; mark; }
        implementation = marks;
    }

    table routes {
        key = {
            hdr.test.key: exact @name("key");
            hdr.test.flow: selector;
            std.ingress_port: selector;
        }
        actions = { forward; flip; }
        implementation = next_hops;
        counters = hits;
    }

    table tags {
        key = {
            std.ingress_port: exact @name("port");
            hdr.test.flow: selector;
        }
        actions = { tag; }
        implementation = sets;
    }

    apply {
        if (!hdr.test.isValid()) {
            exit;
        }
        if (by_key.apply().miss) {
            hdr.test.missed = 1;
        }
        by_port.apply();
        switch (routes.apply().action_run) {
            forward: { tags.apply(); }
            flip: { hdr.test.missed = 2; }
            default: { hdr.test.missed = 3; }
        }
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
