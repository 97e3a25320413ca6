# One plane does not trim, one sender opts out, and the rest get a mark of their own.
fabric:
  planes: 2
  t0_per_plane: 3
  t1_per_plane: 3
  hosts_per_t0: 3
  link_rate: 100Gb/s
  trimming:
    size: 206
    max_share: 25%
    ports:
      - {to: "h*", dscp: 21}
      - {switch: "p1-*", enabled: false}
    opt_out:
      - {from: h3}
  ecn: {min_depth: 16KiB, max_depth: 64KiB}
traffic:
  - {name: incast, from: [h2, h3, h4, h5, h6, h7], to: h0, size: 1MiB}
  - {name: bystander, from: h8, to: h1, size: 4MiB}
