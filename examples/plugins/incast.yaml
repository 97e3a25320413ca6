# Seven hosts write to one, under the congestion control in dctcp.py.
fabric:
  planes: 4
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 4
  link_rate: 10Mb/s
  congestion: {name: dctcp.py:Dctcp, gain: 12.5%}
traffic:
  - {name: incast, from: [h0, h1, h2, h3, h5, h6, h7], to: h4, size: 1MiB}
