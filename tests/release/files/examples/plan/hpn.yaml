# One pod of Alibaba's HPN (SIGCOMM 2024): 15,360 GPUs, each with two ports of 200 Gb/s.
planes: 2
switch_capacity: 51.2Tb/s
ports:
  - {down: 128x200G, spare: 8, up: 60x400G}
  - {down: 120x400G, up: 8x400G}
