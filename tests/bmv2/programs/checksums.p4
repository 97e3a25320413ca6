// Checksums verified and updated, with and without the payload.

#include <v1model.p4>

header test_t {
    bit<8> mode;
    bit<8> failed;
    bit<16> a;
    bit<24> b;
    bit<16> of_header;
    bit<16> of_payload;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

control Verify(inout headers_t hdr, inout metadata_t meta) {
    apply {
        verify_checksum(hdr.test.mode == 1, { hdr.test.a, hdr.test.b }, hdr.test.of_header,
                        HashAlgorithm.csum16);
        verify_checksum_with_payload(hdr.test.mode == 2, { hdr.test.a }, hdr.test.of_payload,
                                     HashAlgorithm.csum16);
    }
}

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {
        hdr.test.failed = (bit<8>)std.checksum_error;
        hdr.test.a = hdr.test.a + 1;
        if (hdr.test.mode == 3) {
            truncate(16);
        }
    }
}

control Update(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum(hdr.test.mode != 0, { hdr.test.a, hdr.test.b }, hdr.test.of_header,
                        HashAlgorithm.csum16);
        update_checksum_with_payload(hdr.test.isValid(), { hdr.test.b }, hdr.test.of_payload,
                                     HashAlgorithm.csum16);
    }
}

V1Switch(TestHeader(), Verify(), ingress(), NoStage(), Update(), EmitAll()) main;
