# For `--engine sim`: eight uplinks, one in each plane, flap throughout a write.
fabric:
  planes: 8
  t0_per_plane: 2
  t1_per_plane: 16
  hosts_per_t0: 16
  link_rate: 100Gb/s
  link_delay: 1us
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {at: 50us, link: ["p*-t0-0", "p*-t1-5"], action: flap, period: 120us}
