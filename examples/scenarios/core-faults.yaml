# For `--engine sim`: line-rate.yaml, while a link is cut, a T1 goes silent and a link turns lossy.
fabric: ../fabric-800g.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {at: 100us, link: [p0-t0-0, p0-t1-3], action: down}
  - {at: 200us, switch: p1-t1-7, action: blackhole}
  - {at: 300us, link: [p2-t0-1, p2-t1-0], action: loss, rate: 20%}
