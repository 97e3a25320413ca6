// Lookahead of a number and of a header, in a select, and past the end of the frame.

#include <v1model.p4>

header test_t {
    bit<4> unused;
    bit<12> ahead;
    bit<8> second;
}

header pair_t {
    bit<24> first;
    bit<8> second;
}

struct headers_t {
    test_t test;
    pair_t pair;
}

struct metadata_t {}

#include "parts.inc"

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.test);
        hdr.test.ahead = packet.lookahead<bit<12>>();
        transition select(packet.lookahead<bit<4>>()) {
            0: pair;
            default: accept;
        }
    }

    state pair {
        hdr.test.second = packet.lookahead<pair_t>().second;
        hdr.pair = packet.lookahead<pair_t>();
        transition accept;
    }
}

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        std.egress_spec = std.parser_error == error.NoError ? 9w1 : 9w2;
    }
}

V1Switch(Parse(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
