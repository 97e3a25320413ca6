// Indexed and direct meters, of packets and of bytes.

#include <v1model.p4>

header test_t {
    bit<8> index;
    bit<8> by_packets;
    bit<8> by_bytes;
    bit<8> by_entry;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    meter(4, MeterType.packets) packet_meter;
    meter(4, MeterType.bytes) byte_meter;
    direct_meter<bit<8>>(MeterType.bytes) entry_meter;

    action measure() {
        entry_meter.read(hdr.test.by_entry);
    }

    table metered {
        key = { hdr.test.index: exact @name("index"); }
        actions = { measure; }
        meters = entry_meter;
    }

    apply {
        packet_meter.execute_meter((bit<32>)hdr.test.index & 3, hdr.test.by_packets);
        byte_meter.execute_meter((bit<32>)hdr.test.index & 3, hdr.test.by_bytes);
        metered.apply();
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
