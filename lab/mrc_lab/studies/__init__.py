"""Work that spans many runs or a whole design: sweeps, the paper's experiments and planning."""
