# Four of the sender's ports go down one by one, and then all return.
fabric: eight-planes.fabric.yaml
traffic:
  - {from: h0, to: h16, size: 112MiB}
faults:
  - {at: 200us, link: [h0, p0-t0-0], action: down, for: 800us}
  - {at: 400us, link: [h0, p1-t0-0], action: down, for: 600us}
  - {at: 600us, link: [h0, p2-t0-0], action: down, for: 400us}
  - {at: 800us, link: [h0, p3-t0-0], action: down, for: 200us}
