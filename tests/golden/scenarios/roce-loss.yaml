# RoCE goes back to each lost packet, and waits for routes to leave a dead link.
fabric:
  planes: 1
  t0_per_plane: 2
  t1_per_plane: 2
  hosts_per_t0: 2
  link_rate: 100Gb/s
  convergence: 200us
transport: roce
traffic:
  - {from: h0, to: h2, size: 2MiB, qps: 4}
faults:
  - {link: [h2, "*"], action: loss, rate: 1%}
  - {at: 50us, link: [p0-t0-0, p0-t1-1], action: down}
