"""Scenarios: the file's model, changes to it from outside, its faults, and the results of a run."""
