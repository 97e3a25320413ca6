# A T1 comes back empty, for the controller to fill.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 2
  link_rate: 100Gb/s
traffic:
  - {from: h0, to: h2, size: 8MiB}
faults:
  - {at: 50us, switch: p0-t1-1, action: reboot, for: 100us}
