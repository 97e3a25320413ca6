# For `--engine sim`: 32 to 1, where a trimmed packet is a quarter of a whole one.
fabric:
  planes: 1
  t0_per_plane: 1
  t1_per_plane: 1
  hosts_per_t0: 33
  link_rate: 10Gb/s
  mtu: 1024
traffic:
  - {from: "h[1-9]*", to: h0, size: 64000}
