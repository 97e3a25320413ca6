# For `--engine sim`: the 112 hosts from h16 to h127 write to one.
fabric:
  planes: 1
  t0_per_plane: 8
  t1_per_plane: 16
  hosts_per_t0: 16
  link_rate: 100Gb/s
traffic:
  - {from: ["h1[6-9]", "h[2-9]?", "h1??"], to: h0, size: 128KiB}
