// A header stack: filled by a loop, overfilled, pushed, popped, copied and indexed.

#include <v1model.p4>

header test_t {
    bit<8> operation;
    bit<8> index;
    bit<8> last_index;
    bit<8> overflowed;
    bit<8> length;
}

header label_t {
    bit<7> value;
    bit<1> bottom;
}

struct headers_t {
    test_t test;
    label_t[3] labels;
    label_t[3] copy;
}

struct metadata_t {}

#include "parts.inc"

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.test);
        transition label;
    }

    state label {
        packet.extract(hdr.labels.next);
        hdr.test.last_index = (bit<8>)hdr.labels.lastIndex;
        transition select(hdr.labels.last.bottom) {
            0: label;
            1: accept;
        }
    }
}

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.test.overflowed = (bit<8>)(bit<1>)(std.parser_error == error.StackOutOfBounds);
        if (hdr.test.operation == 0) {
            hdr.labels.push_front(1);
            hdr.labels[0] = { 0x55, 0 };
        } else if (hdr.test.operation == 1) {
            hdr.labels.pop_front(2);
        } else if (hdr.test.operation == 2) {
            hdr.copy = hdr.labels;
            hdr.labels.push_front(3);
        } else if (hdr.test.operation == 3 && hdr.labels[2].isValid()) {
            hdr.labels[hdr.test.index & 1].value = hdr.labels[(hdr.test.index & 1) + 1].value;
        } else if (hdr.labels[1].isValid() && hdr.labels[0] == hdr.labels[1]) {
            hdr.labels[0].setInvalid();
        }
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.test.length = (bit<8>)std.packet_length;
    }
}

V1Switch(Parse(), NoChecksum(), ingress(), egress(), NoChecksum(), EmitAll()) main;
