# A T1 goes down, and comes back empty for the controller to fill.
fabric: eight-planes.fabric.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {at: 200us, switch: p0-t1-3, action: reboot, for: 250us}
