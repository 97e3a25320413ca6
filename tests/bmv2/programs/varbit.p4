// A variable-length field: too long, not whole bytes, copied, compared, hashed, removed.

#include <v1model.p4>

header test_t {
    bit<8> bits;
    bit<8> operation;
    bit<8> failure;
    bit<8> length;
    bit<16> digest;
}

header option_t {
    bit<8> kind;
    varbit<64> data;
}

struct headers_t {
    test_t test;
    option_t first;
    option_t second;
}

struct metadata_t {}

#include "parts.inc"

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.test);
        packet.extract(hdr.first, (bit<32>)hdr.test.bits);
        packet.extract(hdr.second, 8);
        transition accept;
    }
}

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (std.parser_error == error.HeaderTooShort) {
            hdr.test.failure = 1;
        } else if (std.parser_error == error.ParserInvalidArgument) {
            hdr.test.failure = 2;
        } else if (std.parser_error != error.NoError) {
            hdr.test.failure = 3;
        } else if (hdr.test.operation == 0) {
            hdr.second = hdr.first;
        } else if (hdr.test.operation == 1) {
            hdr.first.setInvalid();
        } else if (hdr.test.operation == 2) {
            hdr.second.data = hdr.first.data;
        } else {
            hash(hdr.test.digest, HashAlgorithm.crc16, 16w0, { hdr.first.data }, 17w1 << 16);
            hdr.test.failure = hdr.first.data == hdr.second.data ? 8w4 : 8w5;
        }
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.test.length = (bit<8>)std.packet_length;
    }
}

V1Switch(Parse(), NoChecksum(), ingress(), egress(), NoChecksum(), EmitAll()) main;
