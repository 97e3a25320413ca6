// The obvious way to trim, which is not trimming: egress cuts a packet that found a long queue.
// By then the packet has waited in that queue, and what the queue refused is gone uncounted.

#include <core.p4>
#include <v1model.p4>

header ethernet_t {
    bit<96> addresses;
    bit<16> ether_type;
}

header ipv6_t {
    bit<4> version;
    bit<6> dscp;
    bit<22> ecn_and_flow_label;
    bit<16> payload_length;
    bit<8> next_header;
    bit<8> hop_limit;
    bit<128> source;
    bit<128> destination;
}

struct headers_t {
    ethernet_t ethernet;
    ipv6_t ipv6;
}

struct metadata_t {}

parser Parse(packet_in packet, out headers_t hdr, inout metadata_t meta,
             inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            0x86dd: parse_ipv6;
            default: accept;
        }
    }

    state parse_ipv6 {
        packet.extract(hdr.ipv6);
        transition accept;
    }
}

control Forward(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    action shift() {
        hdr.ipv6.destination[95:0] = hdr.ipv6.destination[95:0] << 16;
    }

    action send(bit<9> port) {
        std.egress_spec = port;
        hdr.ipv6.hop_limit = hdr.ipv6.hop_limit - 1;
    }

    table my_sids {
        key = { hdr.ipv6.destination: lpm @name("sid"); }
        actions = { shift; }
    }

    table fib {
        key = { hdr.ipv6.destination: lpm @name("prefix"); }
        actions = { send; }
    }

    apply {
        mark_to_drop(std);
        if (hdr.ipv6.isValid() && hdr.ipv6.version == 6 && hdr.ipv6.hop_limit > 1) {
            my_sids.apply();
            fib.apply();
        }
    }
}

control Cut(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    counter(512, CounterType.packets) cuts;

    action cut_above(bit<19> depth, bit<32> size, bit<6> mark) {
        if (std.enq_qdepth >= depth) {
            hdr.ipv6.dscp = mark;
            cuts.count((bit<32>)std.egress_port);
            if (std.packet_length > size) {
                hdr.ipv6.payload_length = (bit<16>)size - 54;
                truncate(size);
            }
        }
    }

    table cutter {
        key = { hdr.ipv6.dscp: exact @name("dscp"); }
        actions = { cut_above; }
    }

    apply {
        cutter.apply();
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}

control Deparse(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr);
    }
}

V1Switch(Parse(), NoChecksum(), Forward(), Cut(), NoChecksum(), Deparse()) main;
