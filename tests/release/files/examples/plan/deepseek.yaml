# DeepSeek's multi-plane fat tree (arXiv 2505.09343, Table 3).
radix: 64
planes: 8
one_plane_per_nic: true
nic_capacity: 400Gb/s
# The paper gives totals only. These two prices are fitted to its FT2 and FT3 columns.
switch_price: 83008
link_price: 503.5
