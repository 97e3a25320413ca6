# The ring, with loss on every link to a host. A packet crosses two, so it meets twice the rate.
fabric: one-plane.fabric.yaml
workloads:
  - {kind: all_reduce, size: 4MiB, order: spread}
faults:
  - {link: ["h*", "*"], action: loss, rate: 0.5%}
