# One flow has a single way left. The other starts with half its packets on that way.
fabric: {planes: 1, t0_per_plane: 3, t1_per_plane: 2, hosts_per_t0: 2, link_rate: 100Gb/s}
traffic:
  - {name: one way, from: h0, to: h2, size: 16MiB}
  - {name: two ways, from: h1, to: h4, size: 24MiB}
faults:
  - {link: [p0-t0-1, p0-t1-1], action: down}
