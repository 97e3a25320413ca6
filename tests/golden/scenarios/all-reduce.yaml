# Every hop of this ring crosses a T1.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 2
  hosts_per_t0: 2
  link_rate: 100Gb/s
workloads:
  - {kind: all_reduce, size: 1MiB, order: spread, steps: 2}
