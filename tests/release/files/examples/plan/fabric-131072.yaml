# The MRC paper's network as a fabric: 131,072 hosts, each with eight ports of 100 Gb/s.
# Too large to run, but `mrc plan` exports its tables and cabling, and walks its paths.
planes: 8
t0_per_plane: 512
t1_per_plane: 256
hosts_per_t0: 256
link_rate: 100Gb/s
