// Signed, saturating and wrapping arithmetic, shifts, slices and casts.

#include <v1model.p4>

header test_t {
    int<8> a;
    int<8> b;
    bit<8> x;
    bit<8> y;
    int<8> sum;
    int<8> product;
    int<8> negated;
    int<8> held_sum;
    int<8> held_difference;
    int<8> right;
    int<8> left;
    int<16> extended;
    bit<8> difference;
    bit<8> capped;
    bit<8> floored;
    bit<8> shifted;
    bit<16> joined;
    bit<8> larger;
}

struct headers_t {
    test_t test;
}

struct metadata_t {}

#include "parts.inc"

control ingress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action compute(in int<8> a, in int<8> b, in bit<8> x, in bit<8> y) {
        hdr.test.sum = a + b;
        hdr.test.product = a * b;
        hdr.test.negated = -a;
        hdr.test.held_sum = a |+| b;
        hdr.test.held_difference = a |-| b;
        hdr.test.right = a >> y;
        hdr.test.left = a << y;
        hdr.test.extended = (int<16>)a;
        hdr.test.difference = x - y;
        hdr.test.capped = x |+| y;
        hdr.test.floored = x |-| y;
        hdr.test.shifted = x << y | ~x >> y;
        hdr.test.joined = x[6:1] ++ (bit<8>)a ++ y[7:6];
        hdr.test.larger = a > b ? x : y;
    }

    apply {
        compute(hdr.test.a, hdr.test.b, hdr.test.x, hdr.test.y);
    }
}

V1Switch(TestHeader(), NoChecksum(), ingress(), NoStage(), NoChecksum(), EmitAll()) main;
