# DCQCN slows an incast whose flows have two QPs each.
fabric:
  planes: 1
  t0_per_plane: 2
  t1_per_plane: 2
  hosts_per_t0: 3
  link_rate: 100Gb/s
transport: roce
qps: 2
traffic:
  - {from: [h1, h3, h4, h5], to: h0, size: 2MiB}
