# One uplink is cut, and then a T1 goes silent.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 2
  link_rate: 100Gb/s
traffic:
  - {from: h0, to: h2, size: 8MiB}
faults:
  - {at: 50us, link: [p0-t0-0, p0-t1-1], action: down}
  - {at: 150us, switch: p1-t1-2, action: blackhole, for: 100us}
