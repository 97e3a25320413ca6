// Turns away what is not a whole IPv6 header.

control Validation(in headers_t hdr, inout metadata_t meta, in standard_metadata_t std) {
    apply {
        if (!hdr.ipv6.isValid() && std.parser_error != error.NoError) {
            meta.drop_reason = drop_reason_t.SHORT_HEADER;
        } else if (!hdr.ipv6.isValid() || hdr.ipv6.version != 6) {
            meta.drop_reason = drop_reason_t.NOT_IPV6;
        }
    }
}
