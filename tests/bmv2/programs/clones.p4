// Clones from ingress and from egress, and what each keeps of the original.

#include <v1model.p4>

header test_t {
    bit<8> session;
    bit<3> unused;
    bit<1> from_ingress;
    bit<1> from_egress;
    bit<1> cut;
    bit<1> drop;
    bit<1> plain;
    bit<8> kept;
    bit<8> lost;
    bit<8> kind;
    bit<8> replica;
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
    apply {
        meta = { hdr.test.kept, hdr.test.lost };
        hdr.test.unused = hdr.test.unused + 1;
        std.egress_spec = 1;
        if (hdr.test.from_ingress == 1 && hdr.test.plain == 1) {
            clone(CloneType.I2E, (bit<32>)hdr.test.session);
        } else if (hdr.test.from_ingress == 1) {
            clone_preserving_field_list(CloneType.I2E, (bit<32>)hdr.test.session, 1);
        }
        if (hdr.test.cut == 1) {
            truncate(12);
        }
    }
}

control egress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    counter(8, CounterType.packets_and_bytes) kinds;

    apply {
        kinds.count(std.instance_type);
        hdr.test.kept = meta.kept;
        hdr.test.lost = meta.lost;
        hdr.test.kind = (bit<8>)std.instance_type;
        hdr.test.replica = (bit<8>)std.egress_rid;
        hdr.test.arrival = (bit<8>)std.ingress_port;
        hdr.test.length = (bit<8>)std.packet_length;
        if (std.instance_type == 0 && hdr.test.from_egress == 1) {
            clone_preserving_field_list(CloneType.E2E, (bit<32>)hdr.test.session, 1);
        }
        if (std.instance_type == 0 && hdr.test.drop == 1) {
            mark_to_drop(std);
        }
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), egress(), NoChecksum(), EmitAll()) main;
