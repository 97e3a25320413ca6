// Only the outer header is read. The tunnelled packet is payload to a switch.

parser PacketParser(packet_in packet, out headers_t hdr, inout metadata_t meta,
                    inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.ethernet);
        transition select(hdr.ethernet.ether_type) {
            ETHERTYPE_IPV6: parse_ipv6;
            default: accept;
        }
    }

    state parse_ipv6 {
        packet.extract(hdr.ipv6);
        transition accept;
    }
}

control PacketDeparser(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr);
    }
}

// IPv6 has no header checksum, and MRC's ICRC covers only the inner packet.
control NoChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}
