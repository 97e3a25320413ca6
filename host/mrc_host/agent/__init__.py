"""The process that drives a transport in real time, and how applications talk to it."""
