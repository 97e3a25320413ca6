# One write, sprayed over all 16 paths between two T0s.
fabric: ../fabric.yaml
traffic:
  - {from: h0, to: h4, size: 16MiB}
