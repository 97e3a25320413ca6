# For `--engine sim`: one write from a host with eight ports of 100 Gb/s, over 128 paths.
fabric: ../fabric-800g.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
