# For `--engine sim`: every link loses 10%, so a third of the packets vanish each way.
fabric:
  planes: 4
  t0_per_plane: 2
  t1_per_plane: 4
  hosts_per_t0: 4
  link_rate: 25Gb/s
traffic:
  - {from: h0, to: h4, size: 2MiB}
faults:
  - {at: 0s, link: ["*", "*"], action: loss, rate: 10%}
