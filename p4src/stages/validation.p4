// Turns away what is not a whole, live IPv6 packet.

control Validation(in headers_t hdr, inout metadata_t meta, in standard_metadata_t std) {
    apply {
        if (std.parser_error != error.NoError) {
            meta.drop_reason = drop_reason_t.SHORT_HEADER;
        } else if (!hdr.ipv6.isValid() || hdr.ipv6.version != 6) {
            meta.drop_reason = drop_reason_t.NOT_IPV6;
        } else if (hdr.ipv6.hop_limit <= 1) {
            meta.drop_reason = drop_reason_t.HOP_LIMIT;
        }
    }
}
