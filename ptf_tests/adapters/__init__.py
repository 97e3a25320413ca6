"""Adapters for the switches that come with the lab."""
