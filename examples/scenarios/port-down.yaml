# For `--engine sim`: half of the receiver's ports go down in mid-transfer, and later return.
fabric: ../fabric-800g.yaml
traffic:
  - {from: h0, to: h16, size: 128MiB}
faults:
  - {at: 300us, link: [h16, "p[0-3]-*"], action: down, for: 800us}
