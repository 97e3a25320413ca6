// What passes on P4Runtime's stream: packet-in and packet-out, digests, and idle timeouts.

#include <v1model.p4>

const bit<9> CPU_PORT = 255;

@controller_header("packet_in")
header packet_in_t {
    bit<9> port;
    bit<3> reason;
    bit<12> detail;
}

@controller_header("packet_out")
header packet_out_t {
    bit<3> reason;
    bit<9> port;
    bit<4> unused;
}

header test_t {
    bit<8> step;
    bit<8> source;
    bit<8> reading;
}

struct headers_t {
    packet_in_t to_cpu;
    packet_out_t from_cpu;
    test_t test;
}

struct metadata_t {}

struct station_t {
    bit<8> source;
    bit<9> port;
}

struct reading_t {
    bit<8> value;
}

#include "parts.inc"

parser FromAnywhere(packet_in packet, out headers_t hdr, inout metadata_t meta,
                    inout standard_metadata_t std) {
    state start {
        transition select(std.ingress_port) {
            CPU_PORT: from_cpu;
            default: test;
        }
    }
    state from_cpu {
        packet.extract(hdr.from_cpu);
        transition test;
    }
    state test {
        packet.extract(hdr.test);
        transition accept;
    }
}

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    counter(65536, CounterType.packets_and_bytes) sources;

    action learn() {
        digest<station_t>(1, { hdr.test.source, std.ingress_port });
    }

    table known {
        key = { hdr.test.source: exact @name("source"); }
        actions = { learn; NoAction; }
        default_action = learn();
        support_timeout = true;
    }

    apply {
        if (!hdr.test.isValid()) {
            std.egress_spec = CPU_PORT; // With no header, some are too short for a packet-in.
            exit;
        }
        if (hdr.from_cpu.isValid()) {
            std.egress_spec = hdr.from_cpu.port;
            hdr.test.step = (bit<8>)hdr.from_cpu.reason;
            hdr.from_cpu.setInvalid();
            exit;
        }
        known.apply();
        sources.count((bit<32>)hdr.test.source);
        switch (hdr.test.step) {
            1: {
                std.egress_spec = CPU_PORT;
                hdr.to_cpu = { std.ingress_port, 5, 4w0 ++ hdr.test.source };
            }
            2: { digest<reading_t>(1, { hdr.test.reading }); }
            3: { hdr.test.source = 77; }
            8: { mark_to_drop(std); }
        }
    }
}

V1Switch(FromAnywhere(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
