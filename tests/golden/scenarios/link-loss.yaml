# The receiver's links lose a little, and one uplink loses much.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 2
  link_rate: 100Gb/s
traffic:
  - {from: h0, to: h2, size: 8MiB}
faults:
  - {link: [h2, "*"], action: loss, rate: 1%}
  - {at: 100us, link: [p0-t0-0, p0-t1-0], action: loss, rate: 20%}
