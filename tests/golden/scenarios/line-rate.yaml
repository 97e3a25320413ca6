# One write is sprayed over eight planes.
fabric:
  planes: 8
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 2
  link_rate: 100Gb/s
traffic:
  - {from: h0, to: h2, size: 16MiB}
