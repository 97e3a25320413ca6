# The same incast must recover from drops, because nothing is trimmed.
fabric:
  planes: 2
  t0_per_plane: 3
  t1_per_plane: 3
  hosts_per_t0: 3
  link_rate: 100Gb/s
  trimming: {enabled: false}
traffic:
  - {name: incast, from: [h2, h3, h4, h5, h6, h7], to: h0, size: 1MiB}
  - {name: bystander, from: h8, to: h1, size: 4MiB}
