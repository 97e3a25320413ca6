# For `--engine sim`: the receiver's only T0 is up half of the time.
fabric:
  planes: 1
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 4
  link_rate: 25Gb/s
traffic:
  - {from: h0, to: h4, size: 2MiB}
faults:
  - {at: 10us, switch: p0-t0-1, action: flap, period: 200us}
