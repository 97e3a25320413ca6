// The blocks that most of these programs have no use for. Each defines `test_t`, `headers_t` with
// a member `test`, and `metadata_t` first.

@noWarn("unused")
parser TestHeader(packet_in packet, out headers_t hdr, inout metadata_t meta,
                  inout standard_metadata_t std) {
    state start {
        packet.extract(hdr.test);
        transition accept;
    }
}

@noWarn("unused")
control NoChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}

@noWarn("unused")
control NoStage(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    apply {}
}

@noWarn("unused")
control EmitAll(packet_out packet, in headers_t hdr) {
    apply {
        packet.emit(hdr);
    }
}
