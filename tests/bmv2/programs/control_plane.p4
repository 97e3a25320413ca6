// One of each kind of object that P4Runtime reaches.

#include <v1model.p4>

header test_t {
    bit<4> unused;
    bit<12> a;
    bit<16> b;
    bit<8> color;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    counter(4, CounterType.packets_and_bytes) arrivals;
    meter(4, MeterType.packets) limits;
    direct_counter(CounterType.packets_and_bytes) hits;
    direct_meter<bit<8>>(MeterType.packets) entry_limits;

    action forward(bit<9> port) {
        std.egress_spec = port;
    }

    action measure() {
        entry_limits.read(hdr.test.color);
    }

    table small {
        key = { hdr.test.a: exact @name("a"); }
        actions = { forward; @defaultonly NoAction; }
        default_action = NoAction();
        counters = hits;
        size = 3;
    }

    table prefixes {
        key = { hdr.test.b: lpm @name("b"); }
        actions = { @tableonly measure; NoAction; }
        meters = entry_limits;
    }

    table ranked {
        key = {
            hdr.test.a: ternary @name("a");
            hdr.test.b: range @name("b");
        }
        actions = { forward; NoAction; }
        const default_action = NoAction();
    }

    table fixed {
        key = { hdr.test.b: exact @name("b"); }
        actions = { forward; }
        const entries = { 1: forward(7); }
    }

    apply {
        arrivals.count((bit<32>)std.ingress_port);
        limits.execute_meter((bit<32>)std.ingress_port, hdr.test.color);
        small.apply();
        prefixes.apply();
        ranked.apply();
        fixed.apply();
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
