# A NIC of 800 Gb/s as eight ports, with 128 paths between hosts under different T0s.
planes: 8
t0_per_plane: 2
t1_per_plane: 16
hosts_per_t0: 16
link_rate: 100Gb/s
