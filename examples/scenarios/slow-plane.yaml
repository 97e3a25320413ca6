# For `--engine sim`: one plane's core runs at a tenth of the rate.
fabric:
  planes: 4
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 4
  link_rate: 25Gb/s
  links:
    - {link: [p0-t0-*, p0-t1-*], rate: 2.5Gb/s}
traffic:
  - {from: h0, to: h4, size: 8MiB}
