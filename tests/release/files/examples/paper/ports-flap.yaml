# Four of the receiver's eight ports go down and up together, twice.
fabric: eight-planes.fabric.yaml
traffic:
  - {from: h0, to: h16, size: 112MiB}
faults:
  - {at: 200us, link: [h16, "p[0-3]-*"], action: flap, period: 500us, for: 1ms}
