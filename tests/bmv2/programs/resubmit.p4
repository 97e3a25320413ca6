// A resubmitted packet starts again from its first bytes, with only the listed metadata.

#include <v1model.p4>

header test_t {
    bit<8> rounds;
    bit<8> edits;
    bit<8> kept;
    bit<8> lost;
    bit<8> kind;
    bit<8> arrival;
    bit<8> length;
}

struct headers_t {
    test_t test;
}

struct metadata_t {
    @field_list(1) bit<8> kept;
    bit<8> lost;
}

#include "parts.inc"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    counter(8, CounterType.packets_and_bytes) kinds;

    apply {
        kinds.count(std.instance_type);
        hdr.test.edits = hdr.test.edits + 1;
        hdr.test.kept = meta.kept;
        hdr.test.lost = meta.lost;
        hdr.test.kind = (bit<8>)std.instance_type;
        hdr.test.arrival = (bit<8>)std.ingress_port;
        hdr.test.length = (bit<8>)std.packet_length;
        if (hdr.test.isValid() && meta.kept < (hdr.test.rounds & 3)) {
            meta = { meta.kept + 1, 9 };
            truncate(9);
            resubmit_preserving_field_list(1);
        }
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
