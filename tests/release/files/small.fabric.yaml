# Eight switches are the fewest that give each plane a choice of paths.
planes: 2
t0_per_plane: 2
t1_per_plane: 2
hosts_per_t0: 1
