# For `--engine sim`: line-rate.yaml, while a link is cut, a T1 goes silent and a link turns lossy.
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
  - {at: 100us, link: [p0-t0-0, p0-t1-3], action: down}
  - {at: 200us, switch: p1-t1-7, action: blackhole}
  - {at: 300us, link: [p2-t0-1, p2-t1-0], action: loss, rate: 20%}
