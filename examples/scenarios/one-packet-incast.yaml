# For `--engine sim`: 255 to 1, with one packet each.
fabric:
  planes: 1
  t0_per_plane: 16
  t1_per_plane: 16
  hosts_per_t0: 16
  link_rate: 25Gb/s
traffic:
  - {from: "h[1-9]*", to: h0, size: 4KiB}
