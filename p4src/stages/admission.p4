// Decides, before a packet waits anywhere, which of four ends it meets:
//
//     its own queue has room? -- yes --> sent whole
//        | no
//     may it be trimmed? ------- no ---> dropped
//        | yes
//     the trim queue has room? - yes --> sent trimmed, ahead of the queued data
//        | no
//     trimmed, then dropped
//
// Egress does the cutting; see cut.p4.

// Takes the packet into meta.queue if that leaves the queue within `limit` bytes.
control Offer(inout metadata_t meta, in bytes_t length, in bytes_t min_charge, in bytes_t limit,
              out bool taken) {
    apply {
        queue_index_t index = queue_index(meta.port, meta.queue);
        bytes_t entered;
        bytes_t left;
        bytes_in.read(entered, index);
        bytes_out.read(left, index);

        meta.charge = length > min_charge ? length : min_charge;
        taken = entered - left + meta.charge <= limit;
        if (taken) {
            bytes_in.write(index, entered + meta.charge);
        }
    }
}

control Admission(in headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    // Charged to the queue that took the packet.
    counter(QUEUES, CounterType.packets_and_bytes) admitted;
    // Charged to the queue that refused it first, as SAI does.
    counter(QUEUES, CounterType.packets_and_bytes) dropped;
    counter(QUEUES, CounterType.packets_and_bytes) trimmed;
    counter(QUEUES, CounterType.packets_and_bytes) trimmed_dropped;

    Offer() offer;

    traffic_class_t traffic_class = 0;
    bytes_t queue_limit = 0;
    bytes_t queue_min_charge = 0;

    action set_class(traffic_class_t class_id) {
        traffic_class = class_id;
    }

    // A packet counts as at least min_charge bytes. BMv2 drains packets per second, whatever
    // their size, so without it small packets could build a backlog of many seconds.
    action set_queue(queue_t queue, bytes_t limit, bytes_t min_charge) {
        meta.queue = queue;
        queue_limit = limit;
        queue_min_charge = min_charge;
    }

    // size counts from the start of the frame, without FCS.
    action trim(bytes_t size, dscp_t dscp, queue_t queue, bytes_t limit) {
        meta.trimmed = true;
        meta.trim_size = size;
        meta.trim_dscp = dscp;
        meta.queue = queue;
        queue_limit = limit;
    }

    table classes {
        key = { hdr.ipv6.dscp: exact @name("dscp"); }
        actions = { set_class; }
        const default_action = set_class(0);
        size = DSCPS;
    }

    // Classes may share a queue and still have different limits.
    table queues {
        key = {
            meta.port: exact @name("port");
            traffic_class: exact @name("class_id");
        }
        actions = { set_queue; }
        const default_action = set_queue(0, 0, 0);
        size = PORT_CLASSES;
    }

    // Control and already trimmed packets have no entry here, so they are never cut.
    table trimming {
        key = {
            meta.port: exact @name("port");
            traffic_class: exact @name("class_id");
        }
        actions = { trim; @defaultonly NoAction; }
        const default_action = NoAction();
        size = PORT_CLASSES;
    }

    apply {
        bool taken;
        classes.apply();
        queues.apply();
        offer.apply(meta, std.packet_length, queue_min_charge, queue_limit, taken);

        if (!taken) {
            meta.refused_by = meta.queue;
            queue_index_t refuser = queue_index(meta.port, meta.refused_by);
            if (trimming.apply().hit) {
                trimmed.count(refuser);
                offer.apply(meta, meta.trim_size, 0, queue_limit, taken);
                if (!taken) {
                    trimmed_dropped.count(refuser);
                }
            } else {
                dropped.count(refuser);
            }
        }

        if (taken) {
            admitted.count(queue_index(meta.port, meta.queue));
            std.egress_spec = meta.port;
            std.priority = meta.queue;
        }
    }
}
