// SRv6 with compressed SIDs (RFC 9800). The destination address is the path:
//
//     | block | this switch | next | next | ... |      arrives
//     | block | next | next | ...         |  0  |      goes on to routing
//
// When nothing follows this switch's SID, the SRH supplies the next container. When it has none,
// the packet is at the end of its path. A destination that is not a local SID is routed as it is.

control Srv6(inout headers_t hdr, inout metadata_t meta, in standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) sid_hits;

    bool container_used_up = false;
    bool must_be_last = false;
    bool pop_srh = false;
    bool may_decapsulate = false;

    // uN. F3216 has block_bits 32 and sid_bits 16. psp and usd are RFC 8986's flavours.
    action un(bit<8> block_bits, bit<8> sid_bits, bit<1> psp, bit<1> usd, bit<1> uniform_dscp) {
        ipv6_address_t block = hdr.ipv6.destination & ~(~128w0 >> block_bits);
        ipv6_address_t argument = hdr.ipv6.destination << block_bits << sid_bits;

        container_used_up = argument == 0;
        hdr.ipv6.destination = block | (argument >> block_bits);
        pop_srh = psp == 1;
        may_decapsulate = usd == 1;
        meta.uniform_dscp = uniform_dscp == 1;
    }

    // uA: uN, and then a fixed port. sid_bits covers the node and the function, if both are there.
    action ua(bit<8> block_bits, bit<8> sid_bits, bit<1> psp, bit<1> usd, bit<1> uniform_dscp,
              logical_port_t port) {
        un(block_bits, sid_bits, psp, usd, uniform_dscp);
        meta.has_adjacency = true;
        meta.logical_port = port;
    }

    // uDT6: decapsulates, and routes the inner packet.
    action udt6(bit<1> uniform_dscp) {
        container_used_up = true;
        must_be_last = true;
        may_decapsulate = true;
        meta.uniform_dscp = uniform_dscp == 1;
    }

    table local_sids {
        key = { hdr.ipv6.destination: lpm @name("destination"); }
        actions = { un; ua; udt6; @defaultonly NoAction; }
        const default_action = NoAction();
        counters = sid_hits;
        size = LOCAL_SIDS;
    }

    action load_next_container() {
        hdr.ipv6.destination = hdr.next_segment.address;
        hdr.srh.segments_left = hdr.srh.segments_left - 1;
    }

    action remove_srh() {
        hdr.ipv6.next_header = hdr.srh.next_header;
        hdr.ipv6.payload_length = hdr.ipv6.payload_length - ((bit<16>)hdr.srh.length + 1) * 8;
        hdr.srh.setInvalid();
        hdr.later_segments.setInvalid();
        hdr.next_segment.setInvalid();
        hdr.srh_rest.setInvalid();
    }

    apply {
        local_sids.apply();

        if (container_used_up) {
            if (hdr.ipv6.next_header == PROTOCOL_ROUTING && !hdr.srh_rest.isValid()) {
                meta.drop_reason = drop_reason_t.SHORT_HEADER;
            } else if (hdr.srh.isValid() && hdr.srh.segments_left != 0) {
                bit<9> entries = (bit<9>)hdr.srh.last_entry + 1;
                if (must_be_last || hdr.srh.routing_type != ROUTING_TYPE_SRH
                        || entries > (bit<9>)(hdr.srh.length >> 1)
                        || (bit<9>)hdr.srh.segments_left > entries) {
                    meta.drop_reason = drop_reason_t.BAD_SRH;
                } else {
                    load_next_container();
                    if (pop_srh && hdr.srh.segments_left == 0) {
                        remove_srh();
                    }
                }
            } else if (!may_decapsulate) {
                meta.drop_reason = drop_reason_t.END_OF_PATH;
            } else if (std.parser_error != error.NoError) {
                meta.drop_reason = drop_reason_t.SHORT_HEADER;
            } else if (!hdr.inner.isValid() || hdr.inner.version != 6) {
                meta.drop_reason = drop_reason_t.END_OF_PATH;
            } else {
                if (hdr.srh.isValid()) {
                    remove_srh();
                }
                meta.decapsulate = true;
            }
        }
    }
}
