// SRv6 with compressed SIDs (RFC 9800). The destination address is the path:
//
//     | block | this switch | next | next | ... |      arrives
//     | block | next | next | ...         |  0  |      goes on to routing
//
// A destination that is not a local SID is routed as it stands.

control Srv6(inout headers_t hdr, inout metadata_t meta) {
    direct_counter(CounterType.packets_and_bytes) sid_hits;

    // uN. F3216 has block_bits 32 and sid_bits 16.
    action un(bit<8> block_bits, bit<8> sid_bits) {
        ipv6_address_t block = hdr.ipv6.destination & ~(~128w0 >> block_bits);
        ipv6_address_t argument = hdr.ipv6.destination << block_bits << sid_bits;

        hdr.ipv6.destination = block | (argument >> block_bits);
        meta.drop_reason = argument == 0 ? drop_reason_t.END_OF_PATH : drop_reason_t.NONE;
    }

    table local_sids {
        key = { hdr.ipv6.destination: lpm @name("destination"); }
        actions = { un; @defaultonly NoAction; }
        const default_action = NoAction();
        counters = sid_hits;
        size = LOCAL_SIDS;
    }

    apply {
        local_sids.apply();
    }
}
