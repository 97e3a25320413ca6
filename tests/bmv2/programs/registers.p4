// Registers and counters: state from frame to frame, wrapping, and odd widths.

#include <v1model.p4>

header test_t {
    bit<8> index;
    bit<16> value;
    bit<16> before;
    bit<72> wide;
    int<16> signed_before;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    register<bit<13>>(16) sums;
    register<bit<72>>(1) products;
    register<int<8>>(4) signed_values;
    counter(16, CounterType.packets_and_bytes) seen;

    apply {
        bit<32> index = (bit<32>)hdr.test.index[3:0];
        bit<13> sum;
        sums.read(sum, index);
        sums.write(index, sum + hdr.test.value[12:0]);
        hdr.test.before = (bit<16>)sum;

        products.read(hdr.test.wide, 0);
        products.write(0, hdr.test.wide * 257 + (bit<72>)hdr.test.value);

        int<8> last;
        signed_values.read(last, index & 3);
        signed_values.write(index & 3, (int<8>)hdr.test.value[7:0]);
        hdr.test.signed_before = (int<16>)last;
        seen.count(index);
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
