// Each way for a parser to fail. The packet goes on, with its error as its port.

#include <v1model.p4>

header test_t {
    bit<8> kind;
    bit<8> argument;
}

error { TooLarge }

header rest_t {
    bit<64> data;
}

struct headers_t {
    test_t test;
    rest_t rest;
}

struct metadata_t {}

#include "parts.inc"

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.test);
        transition select(hdr.test.kind, hdr.test.argument[0:0]) {
            (0, _): check;
            (1 .. 2, 0): skip;
            (0x80 &&& 0x80, _): rest;
        }
    }

    state check {
        verify(hdr.test.argument < 3, error.TooLarge);
        transition rest;
    }

    state skip {
        packet.advance((bit<32>)hdr.test.argument);
        transition rest;
    }

    state rest {
        packet.extract(hdr.rest);
        transition accept;
    }
}

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (std.parser_error == error.PacketTooShort) {
            std.egress_spec = 1;
        } else if (std.parser_error == error.TooLarge) {
            std.egress_spec = 2;
        } else if (std.parser_error == error.ParserInvalidArgument) {
            std.egress_spec = 3;
        } else if (std.parser_error == error.NoMatch) {
            std.egress_spec = 4;
        }
    }
}

V1Switch(Parse(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
