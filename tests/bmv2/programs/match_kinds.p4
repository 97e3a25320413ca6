// Every match kind, alone and mixed, with entries written over P4Runtime.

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

    direct_counter(CounterType.packets_and_bytes) hits;

    table by_exact {
        key = {
            hdr.test.a: exact @name("a");
            hdr.test.b[3:2]: exact @name("slice");
            hdr.test.isValid(): exact @name("valid");
        }
        actions = { mark; }
    }

    table by_lpm {
        key = {
            hdr.test.b: lpm @name("b");
            hdr.test.a: exact @name("a");
        }
        actions = { mark; }
    }

    table by_ternary {
        key = {
            hdr.test.b: ternary @name("b");
            hdr.test.c: ternary @name("c");
        }
        actions = { mark; }
        counters = hits;
    }

    table by_range {
        key = {
            hdr.test.a: optional @name("a");
            hdr.test.b: range @name("b");
        }
        actions = { mark; }
    }

    table by_all {
        key = {
            hdr.test.a: ternary @name("a");
            hdr.test.b: lpm @name("b");
            hdr.test.c: range @name("c");
        }
        actions = { mark; }
    }

    apply {
        by_exact.apply();
        by_lpm.apply();
        by_ternary.apply();
        by_range.apply();
        by_all.apply();
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
