// Header unions and a stack of them: at most one member is valid, however it became so.

#include <v1model.p4>

header test_t {
    bit<8> first;
    bit<8> second;
    bit<8> step;
    bit<8> stack_step;
    bit<8> seen;
}

header narrow_t {
    bit<8> value;
}

header wide_t {
    bit<16> value;
}

header sized_t {
    varbit<24> value;
}

header_union option_t {
    narrow_t narrow;
    wide_t wide;
    sized_t sized;
}

header_union label_t {
    narrow_t narrow;
    wide_t wide;
}

struct headers_t {
    test_t test;
    option_t one;
    option_t other;
    label_t[3] labels;
    label_t[3] copies;
}

struct metadata_t {}

#include "parts.inc"

parser Options(packet_in packet, out headers_t hdr, inout metadata_t meta,
               inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.test);
        transition select(hdr.test.first[1:0]) {
            0: one_narrow;
            1: one_wide;
            2: one_twice;
            default: other;
        }
    }
    state one_narrow {
        packet.extract(hdr.one.narrow);
        transition other;
    }
    state one_wide {
        packet.extract(hdr.one.wide);
        transition other;
    }
    state one_twice {
        packet.extract(hdr.one.narrow);
        packet.extract(hdr.one.sized, (bit<32>)hdr.test.second[1:0] * 8);
        transition other;
    }
    state other {
        transition select(hdr.test.second[1:0]) {
            0: other_narrow;
            1: other_wide;
            default: label;
        }
    }
    state other_narrow {
        packet.extract(hdr.other.narrow);
        transition label;
    }
    state other_wide {
        packet.extract(hdr.other.wide);
        transition label;
    }
    state label {
        transition select(packet.lookahead<bit<8>>()) {
            0: narrow_label;
            1 &&& 1: wide_label;
            default: accept;
        }
    }
    state narrow_label {
        packet.extract(hdr.labels.next.narrow);
        transition label;
    }
    state wide_label {
        packet.extract(hdr.labels.next.wide);
        transition label;
    }
}

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (!hdr.test.isValid()) {
            exit;
        }
        hdr.test.seen = 0;
        hdr.test.seen[0:0] = (bit<1>)(hdr.one == hdr.other);
        hdr.test.seen[1:1] = (bit<1>)(std.parser_error == error.StackOutOfBounds);
        switch (hdr.test.step) {
            0: { hdr.one = hdr.other; }
            1: { hdr.one.wide = { 0xABCD }; }
            2: { hdr.one.narrow.setInvalid(); }
            3: { hdr.other.wide = hdr.one.wide; }
            8: { hdr.other = hdr.one; }
            16: { hdr.labels[1].narrow = { 0xEE }; }
        }
        switch (hdr.test.stack_step) {
            0: { hdr.copies = hdr.labels; }
            1: { hdr.labels.push_front(1); }
            2: { hdr.labels.pop_front(2); }
            3: { hdr.labels[2] = hdr.labels[0]; }
        }
        hdr.test.seen[2:2] = (bit<1>)hdr.one.isValid();
        // BMv2 cannot load what p4c writes for `labels[1].isValid()`, so this asks a member.
        hdr.test.seen[3:3] = (bit<1>)hdr.labels[1].wide.isValid();
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        if (hdr.test.isValid()) {
            if (hdr.test.step == 255) {
                hdr.other.narrow = { 0x11 };
            }
            hdr.test.seen[4:4] = (bit<1>)hdr.other.wide.isValid();
            hdr.test.first = (bit<8>)std.packet_length;
        }
    }
}

V1Switch(Options(), NoChecksum(), ingress(), egress(), NoChecksum(), EmitAll()) main;
