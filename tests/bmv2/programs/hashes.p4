// Every hash algorithm, on inputs that are not whole bytes, with a base and a modulus.

#include <v1model.p4>

header test_t {
    bit<3> a;
    bit<13> b;
    bit<40> c;
    bit<8> base;
    bit<8> modulus;
    bit<32> crc16;
    bit<32> crc16_custom;
    bit<32> crc32;
    bit<32> crc32_custom;
    bit<32> csum16;
    bit<32> xor16;
    bit<32> identity;
    bit<16> ranged;
    bit<64> long_identity;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

#define INPUT { hdr.test.b, hdr.test.c }

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hash(hdr.test.crc16, HashAlgorithm.crc16, 32w0, INPUT, 33w1 << 32);
        hash(hdr.test.crc16_custom, HashAlgorithm.crc16_custom, 32w0, INPUT, 33w1 << 32);
        hash(hdr.test.crc32, HashAlgorithm.crc32, 32w0, INPUT, 33w1 << 32);
        hash(hdr.test.crc32_custom, HashAlgorithm.crc32_custom, 32w0, INPUT, 33w1 << 32);
        hash(hdr.test.csum16, HashAlgorithm.csum16, 32w0, INPUT, 33w1 << 32);
        hash(hdr.test.xor16, HashAlgorithm.xor16, 32w0, INPUT, 33w1 << 32);
        hash(hdr.test.identity, HashAlgorithm.identity, 32w0, INPUT, 33w1 << 32);
        hash(hdr.test.ranged, HashAlgorithm.crc16, hdr.test.base, { hdr.test.c, 8w7 },
             hdr.test.modulus);
        hash(hdr.test.long_identity, HashAlgorithm.identity, 64w0, { hdr.test.c, hdr.test.crc32 },
             64w0xffffffffffffffff);
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
