# The switch that start.py starts.
adapter: naive_adapter.py:NaiveSwitch
options: {grpc: "127.0.0.1:9559", thrift_port: 9090}
ports: {1: test1, 2: test2, 3: test3}
tolerances: {max_burst: 256, wait: 3s}

capabilities:
  srh: false
  psp: false
  ua: false
  decapsulation: false
  f1616: false
  keep_length: false
  last_hop_dscp: false
  port_dscp: false
  port_enable: false
  class_enable: false
  opt_out: false
  trim_queue: false
  trim_cap: false
  retransmit_threshold: false
  ecn: false

expected_failures:
  TrimmedPacketOvertakes: a packet is cut after it has waited, not before
  TrimsInsteadOfDropping: the queue overflows before egress sees the packet
  EveryPacketIsAccountedFor: nothing counts what the queue refuses
  IsNotCutAgain: packets trimmed upstream wait in the data queue, and are dropped there
  ControlOvertakesAndIsNeverTrimmed: control packets wait in the data queue too
  ControlQueueIsBounded: it is bounded, but nothing counts its drops
