# The default rate has other derived values, and these sizes do not fill a packet.
fabric:
  planes: 4
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 4
  link_rate: 10Mb/s
  mtu: 1024
seed: 7
traffic:
  - {from: [h1, h4, h5], to: h0, size: 300001, qps: 2}
  - {from: h2, to: h6, size: 1, at: 20ms}
