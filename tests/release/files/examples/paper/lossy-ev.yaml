# The link under one EV starts to drop a fifth of its packets.
fabric: eight-planes.fabric.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {at: 200us, link: [p0-t0-0, p0-t1-3], action: loss, rate: 20%}
