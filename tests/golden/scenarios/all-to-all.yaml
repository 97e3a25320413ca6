# Each of eight hosts writes to every other.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 4
  link_rate: 100Gb/s
workloads:
  - {kind: all_to_all, size: 1MiB}
