# A ring of sixteen, in which every hop crosses a T1.
fabric: one-plane.fabric.yaml
workloads:
  - {kind: all_reduce, size: 16MiB, order: spread}
