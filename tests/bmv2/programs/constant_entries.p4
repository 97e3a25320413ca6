// Entries written in the program, which rank by their order or their prefix.

#include <v1model.p4>

header test_t {
    bit<4> a;
    bit<12> b;
    int<8> c;
    bit<64> result;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    // Each hit leaves its own byte in the result.
    action mark(bit<8> value) {
        hdr.test.result = hdr.test.result[55:0] ++ value;
    }

    table by_exact {
        key = { hdr.test.c: exact; }
        actions = { mark; }
        default_action = mark(9);
        const entries = {
            1: mark(1);
            127: mark(2);
        }
    }

    table by_lpm {
        key = { hdr.test.b: lpm @name("b"); }
        actions = { mark; }
        const entries = {
            0x000 &&& 0xf00: mark(1);
            0x000 &&& 0xffe: mark(2);
            0x003: mark(3);
            _: mark(4);
        }
    }

    table by_ternary {
        key = {
            hdr.test.a: optional @name("a");
            hdr.test.b: ternary @name("b");
        }
        actions = { mark; }
        const entries = {
            (0, 0x001 &&& 0x001): mark(1);
            (_, 0x002 &&& 0x802): mark(2);
            (0, _): mark(3);
        }
    }

    table by_range {
        key = { hdr.test.b: range @name("b"); }
        actions = { mark; }
        const entries = {
            2 .. 0x100: mark(1);
            0 .. 0x7ff: mark(2);
            0xfff: mark(3);
        }
    }

    table by_mask {
        key = { hdr.test.b & 0x00f: exact @name("low"); }
        actions = { mark; }
        const entries = {
            1: mark(1);
            15: mark(2);
        }
    }

    apply {
        by_exact.apply();
        by_lpm.apply();
        by_ternary.apply();
        by_range.apply();
        by_mask.apply();
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
