# One write between hosts under different T0s.
fabric: eight-planes.fabric.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
