# One of the receiver's eight T0s goes down.
fabric: eight-planes.fabric.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {at: 200us, switch: p0-t0-1, action: down}
