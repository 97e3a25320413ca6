# The uplinks have a third of the hosts' capacity.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 2
  hosts_per_t0: 4
  link_rate: 100Gb/s
  oversubscription: "3:1"
workloads:
  - {kind: permutation, size: 1MiB}
