"""The compiled pipeline and the two switches that run it. Only `__all__` is public."""

from mrc_bmv2.pipeline import Pipeline

__all__ = ["Pipeline"]
