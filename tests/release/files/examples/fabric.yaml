# 24 switches and 8 hosts: what `mrc up` starts when given no file.
planes: 4
t0_per_plane: 2
t1_per_plane: 4
hosts_per_t0: 4
link_rate: 10Mb/s
trimming: {enabled: true, size: 256}
