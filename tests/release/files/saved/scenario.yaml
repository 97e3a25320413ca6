format: 1
transport: mrc
fabric:
  format: 1
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 2
  hosts_per_t0: 2
  link_rate: 25Gb/s
  mtu: 4096
  trimming:
    enabled: true
    size: 256B
    queue: 4
    classes: [trimmable, trimmable_retx]
    rewrite_length: true
    max_share: 50%
    ports: []
    opt_out: []
  ecn: {enabled: true}
  udp_port: 4791
  dscp: {no_trim: 0, trimmable: 26, trimmable_retx: 28, trimmed: 32, trimmed_lasthop: 34, control: 48}
  entries: []
  external: {}
seed: 5
qps: 2
traffic:
- name: incast
  from: [h1, h2, h3]
  to: h0
  size: 256KiB
  at: 1us
  qps: 1
workloads:
- kind: all_reduce
  name: ring
  hosts: [h0, h1, h2]
  order: spread
  size: 64KiB
  at: 0s
  steps: 2
faults:
- {switch: p1-t1-0, at: 10us, action: reboot, for: 20us}
flaps:
  count: 1
  every: 60us
  for: 30us
  at: 0s
  link: ['*-t0-*', '*-t1-*']
