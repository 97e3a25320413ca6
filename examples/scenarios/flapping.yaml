# For `--engine sim`: eight uplinks, one in each plane, flap throughout a write.
fabric: ../fabric-800g.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {at: 50us, link: ["p*-t0-0", "p*-t1-5"], action: flap, period: 120us}
