# Only this scenario has link rules, so a change to them should show here alone.
fabric:
  planes: 2
  t0_per_plane: 2
  t1_per_plane: 2
  hosts_per_t0: 2
  link_rate: 100Gb/s
  links:
    - {link: [p0-t0-0, p0-t1-1], rate: 25Gb/s}
    - {link: [h3, "*"], delay: 5us}
traffic:
  - {from: h0, to: h2, size: 4MiB}
  - {from: h1, to: h3, size: 4MiB}
