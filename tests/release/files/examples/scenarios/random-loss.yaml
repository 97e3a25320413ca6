# For `--engine sim`: each of the receiver's links loses one packet in a hundred.
fabric:
  planes: 8
  t0_per_plane: 2
  t1_per_plane: 16
  hosts_per_t0: 16
  link_rate: 100Gb/s
  link_delay: 1us
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {link: [h16, "*"], action: loss, rate: 1%}
