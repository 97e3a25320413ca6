# For `--engine sim`: seven hosts write to one, while its neighbour receives a write of its own.
fabric:
  planes: 4
  t0_per_plane: 4
  t1_per_plane: 4
  hosts_per_t0: 4
  link_rate: 100Gb/s
  link_delay: 1us
traffic:
  - {name: incast, from: [h4, h5, h6, h8, h9, h12, h13], to: h0, size: 8MiB}
  - {name: bystander, from: h14, to: h1, size: 48MiB}
