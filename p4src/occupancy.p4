// Queue depth, as ingress needs to see it.
//
// v1model shows a queue's depth only in egress, after the packet has waited. So the program
// keeps two running totals for each queue, and the depth is their difference:
//
//     ingress --> bytes_in --> [ queue ] --> bytes_out --> egress
//
// Ingress and egress are different threads in BMv2, so each total has one writer. Both wrap,
// which leaves the difference right. A packet lost between them would count for ever, so the
// target's own queues must be deeper than any limit in the admission tables.

register<bytes_t>(QUEUES) bytes_in;
register<bytes_t>(QUEUES) bytes_out;
