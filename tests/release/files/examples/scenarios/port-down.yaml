# For `--engine sim`: half of the receiver's ports go down in mid-transfer, and later return.
fabric:
  planes: 8
  t0_per_plane: 2
  t1_per_plane: 16
  hosts_per_t0: 16
  link_rate: 100Gb/s
  link_delay: 1us
traffic:
  - {from: h0, to: h16, size: 128MiB}
faults:
  - {at: 300us, link: [h16, "p[0-3]-*"], action: down, for: 800us}
