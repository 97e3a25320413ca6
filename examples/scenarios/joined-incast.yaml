# For `--engine sim`: a flow has a link to itself, until seven others join it.
fabric:
  planes: 1
  t0_per_plane: 2
  t1_per_plane: 8
  hosts_per_t0: 8
  link_rate: 100Gb/s
traffic:
  - {name: incast, from: ["h[89]", "h1[0-4]"], to: h0, size: 1MiB, at: 100us}
  - {name: running, from: h15, to: h0, size: 3MiB}
