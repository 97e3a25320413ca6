// P4Runtime cannot configure queues, so the lab uses these calls of BMv2's `simple_switch` service.
service SimpleSwitch {
  i32 set_egress_priority_queue_rate(1: i32 port, 2: i32 priority, 3: i64 packets_per_second);
  i32 set_egress_priority_queue_depth(1: i32 port, 2: i32 priority, 3: i32 packets);
  i32 set_all_egress_queue_depths(1: i32 packets);
}
