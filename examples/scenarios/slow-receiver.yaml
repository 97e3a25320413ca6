# For `--engine sim`: the receiver's links run at a hundredth of the senders'.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 2
  hosts_per_t0: 4
  link_rate: 100Gb/s
  links:
    - {link: [h0, "*"], rate: 1Gb/s}
traffic:
  - {from: "h[1-7]", to: h0, size: 256KiB}
