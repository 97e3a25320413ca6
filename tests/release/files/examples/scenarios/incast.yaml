# Seven hosts write to one at once. Its T0s trim what their queues cannot take.
fabric: ../fabric.yaml
traffic:
  - {name: incast, from: [h1, h2, h3, h4, h5, h6, h7], to: h0, size: 2MiB}
