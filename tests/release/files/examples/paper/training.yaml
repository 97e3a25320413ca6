# Sixteen hosts train at full bisection, while ten links between switches flap.
# Each is down for longer than a step, so that every flap meets an all-reduce.
fabric:
  planes: 4
  t0_per_plane: 2
  t1_per_plane: 8
  hosts_per_t0: 8
  link_rate: 25Gb/s
  convergence: 1ms
workloads:
  - {kind: training, size: 2MiB, compute: 1.5ms, steps: 30, order: spread}
flaps: {count: 10, every: 5ms, for: 2ms}
