// Books a packet out of its queue; see occupancy.p4.

control Departure(inout metadata_t meta) {
    counter(QUEUES, CounterType.packets_and_bytes) sent;

    apply {
        queue_index_t index = queue_index(meta.port, meta.queue);
        bytes_t entered;
        bytes_t left;
        bytes_in.read(entered, index);
        bytes_out.read(left, index);

        meta.depth = entered - left;
        bytes_out.write(index, left + meta.charge);
        sent.count(index);
    }
}
