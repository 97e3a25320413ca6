# The seed picks the ring's order and the links that flap.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 2
  hosts_per_t0: 2
  link_rate: 25Gb/s
seed: 3
workloads:
  - {kind: training, size: 256KiB, compute: 100us, steps: 4, order: random}
flaps: {count: 3, every: 250us, for: 150us}
