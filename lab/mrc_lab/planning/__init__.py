"""The parts of `mrc plan` that need the controller or the P4 pipeline."""
