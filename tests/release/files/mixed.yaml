# A little of everything, so that no list in its result is empty.
format: 1
fabric: {planes: 2, t0_per_plane: 2, t1_per_plane: 2, hosts_per_t0: 2, link_rate: 25Gb/s}
seed: 5
qps: 2
traffic:
  - {name: incast, from: [h1, h2, h3], to: h0, size: 256KiB, at: 1us, qps: 1}
workloads:
  - {name: ring, kind: all_reduce, size: 64KiB, hosts: [h0, h1, h2], order: spread, steps: 2}
faults:
  - {at: 10us, switch: p1-t1-0, action: reboot, for: 20us}
flaps: {count: 1, every: 60us, for: 30us}
