// Holds the trimmed class to a share of each port, because strict priority alone would let a flood
// of headers starve the data. A v1model meter would charge a packet its length before the cut, so
// this is a token bucket, kept as the time until which the port's share is already spent.

typedef bit<80> picoseconds_t;

control TrimCap(in metadata_t meta, in standard_metadata_t std, in bytes_t length,
                out bool within_cap) {
    register<picoseconds_t>(PORTS) spent_until;

    picoseconds_t cost = 0;
    picoseconds_t credit = 0;

    // The class may send a byte every byte_picoseconds, and burst bytes at once after a rest.
    action cap(bit<48> byte_picoseconds, bytes_t burst) {
        cost = (picoseconds_t)byte_picoseconds * (picoseconds_t)length;
        credit = (picoseconds_t)byte_picoseconds * (picoseconds_t)burst;
    }

    table trim_caps {
        key = { meta.port: exact @name("port"); }
        actions = { cap; @defaultonly NoAction; }
        const default_action = NoAction();
        size = PORTS;
    }

    apply {
        within_cap = true;
        if (trim_caps.apply().hit) {
            picoseconds_t now = (picoseconds_t)std.ingress_global_timestamp * 1000000;
            picoseconds_t spent;
            spent_until.read(spent, (bit<32>)meta.port);
            if (spent < now) {
                spent = now;
            } else if (spent > now + credit) {
                spent = now + credit;  // The cap has just been raised: forgive the old debt.
            }
            within_cap = spent + cost <= now + credit;
            spent_until.write((bit<32>)meta.port, within_cap ? spent + cost : spent);
        }
    }
}
