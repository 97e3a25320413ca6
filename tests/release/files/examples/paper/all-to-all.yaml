# Each of sixteen hosts writes to every other.
fabric: one-plane.fabric.yaml
workloads:
  - {kind: all_to_all, size: 16MiB}
