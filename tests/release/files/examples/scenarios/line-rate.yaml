# For `--engine sim`: one write from a host with eight ports of 100 Gb/s, over 128 paths.
fabric:
  planes: 8
  t0_per_plane: 2
  t1_per_plane: 16
  hosts_per_t0: 16
  link_rate: 100Gb/s
  link_delay: 1us
traffic:
  - {from: h0, to: h16, size: 64MiB}
