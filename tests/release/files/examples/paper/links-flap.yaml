# Eight uplinks, one in each plane, flap.
fabric: eight-planes.fabric.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {at: 200us, link: ["p*-t0-0", "p*-t1-5"], action: flap, period: 120us}
