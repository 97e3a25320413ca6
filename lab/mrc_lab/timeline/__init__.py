"""What a fabric did over time: the data behind reports and the console."""

from mrc_lab.timeline.data import LinkLoad, PortTotals, Series, Timeline

__all__ = ["LinkLoad", "PortTotals", "Series", "Timeline"]
