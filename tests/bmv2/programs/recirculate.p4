// A recirculated packet comes back as it was deparsed: grown, or cut.

#include <v1model.p4>

header test_t {
    bit<8> rounds;
    bit<8> cut;
    bit<8> kept;
    bit<8> lost;
    bit<8> kind;
    bit<8> arrival;
    bit<8> length;
}

header tag_t {
    bit<8> round;
}

struct headers_t {
    test_t test;
    tag_t tag;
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
        hdr.test.kept = meta.kept;
        hdr.test.lost = meta.lost;
        hdr.test.kind = (bit<8>)std.instance_type;
        hdr.test.arrival = (bit<8>)std.ingress_port;
        std.egress_spec = 2;
        if (hdr.test.isValid() && meta.kept < (hdr.test.rounds & 3)) {
            hdr.tag = { meta.kept };
        }
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.test.length = (bit<8>)std.packet_length;
        if (hdr.tag.isValid()) {
            meta = { meta.kept + 1, 9 };
            if (hdr.test.cut == 1) {
                truncate(12);
            }
            recirculate_preserving_field_list(1);
        }
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), egress(), NoChecksum(), EmitAll()) main;
