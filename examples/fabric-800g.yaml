# 144 switches and 32 hosts at production rates, which only `--engine sim` can carry.
planes: 8
t0_per_plane: 2
t1_per_plane: 16
hosts_per_t0: 16
link_rate: 100Gb/s
link_delay: 1us
