# Seven hosts write to one, while its neighbour receives a write of its own.
fabric: one-plane.fabric.yaml
traffic:
  - {name: incast, from: [h4, h5, h6, h8, h9, h12, h13], to: h0, size: 8MiB}
  - {name: bystander, from: h14, to: h1, size: 48MiB}
