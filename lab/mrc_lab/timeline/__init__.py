"""What a fabric did over time: the data behind reports and the console."""

from mrc_lab.timeline.data import PortTotals, Series, Timeline

__all__ = ["PortTotals", "Series", "Timeline"]
