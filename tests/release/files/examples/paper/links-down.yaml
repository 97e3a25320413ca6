# Twenty of the 128 uplinks of the sender's T0s go down.
fabric: eight-planes.fabric.yaml
traffic:
  - {from: h0, to: h16, size: 64MiB}
faults:
  - {at: 200us, link: ["p[0-4]-t0-0", "p*-t1-[0-3]"], action: down}
