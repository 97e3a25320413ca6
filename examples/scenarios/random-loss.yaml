# For `--engine sim`: each of the receiver's links loses one packet in a hundred.
fabric: ../fabric-800g.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {link: [h16, "*"], action: loss, rate: 1%}
