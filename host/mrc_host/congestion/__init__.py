"""Congestion control: the interface that plug-ins implement, and those that ship."""
