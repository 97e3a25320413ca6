# The examples leave most keys at their defaults, so this file sets the rest.
format: 1
planes: 2
t0_per_plane: 2
t1_per_plane: 2
hosts_per_t0: 4
link_rate: 100 Gbps
link_delay: 2µs
oversubscription: "2:1"
links:
  - {link: [p0-t0-0, p0-t1-1], rate: 25G}
  - {link: [h3, "*"], delay: 5us}
transport: MRC
routing: srv6
convergence: 20 ms
roce: {dcqcn: ns3-rdma, buffer: 8 MiB, timeout: 67ms}
mtu: 2048
udp_port: 4971
dscp: {no_trim: 1, trimmable: 2, trimmable_retx: 3, trimmed: 4, trimmed_lasthop: 5, control: 6}
trimming:
  size: 206
  dscp: 20
  queue: 5
  classes: [trimmable]
  threshold: 64KiB
  retransmit_threshold: 100KB
  rewrite_length: false
  max_share: 25%
  ports:
    - {to: "h*", dscp: 21}
    - {switch: p0-t1-*, port: 1, enabled: false}
  opt_out:
    - {from: h3, to: "fd00::/8", dscp: 2}
ecn: {min_depth: 8KiB, max_depth: 24KiB}
entries:
  - {switch: "*-t0-*", table: acl, match: {source: "fd00::/8", port: 1..4}, priority: 10, action: deny}
  - {table: settings, default: true, action: set_limit, params: {limit: 0x4000}}
external:
  p1-t1-0:
    ports: {1: test1, 2: test2}
