# One uplink in each plane flaps throughout a write.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 2
  link_rate: 100Gb/s
traffic:
  - {from: h0, to: h2, size: 8MiB}
faults:
  - {at: 30us, link: ["p*-t0-0", "p*-t1-3"], action: flap, period: 80us}
