# One write outlasts a cut link, a rebooted T1, and the loss of one of the receiver's ports.
fabric: ../fabric.yaml
traffic:
  - {from: h0, to: h4, size: 32MiB}
faults:
  - {at: 1s, link: [p0-t0-0, p0-t1-1], action: down, for: 2s}
  - {at: 2s, switch: p1-t1-0, action: reboot, for: 1s}
  - {at: 4s, link: [h4, p2-t0-1], action: down, for: 1s}
