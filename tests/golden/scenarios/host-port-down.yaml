# The receiver loses a port for a while, and then the sender does.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 2
  link_rate: 100Gb/s
traffic:
  - {from: h0, to: h2, size: 8MiB}
faults:
  - {at: 50us, link: [h2, p0-t0-1], action: down, for: 100us}
  - {at: 300us, link: [h0, p1-t0-0], action: down, for: 100us}
