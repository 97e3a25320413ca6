"""The compiled pipeline and the two switches that run it. Only `__all__` is public."""

from typing import TYPE_CHECKING

from mrc_bmv2.pipeline import Pipeline

if TYPE_CHECKING:
    from mrc_bmv2.queue_setup import set_queues

__all__ = ["Pipeline", "set_queues"]


def __getattr__(name: str) -> object:
    """Imports `set_queues` on first use, since Thrift loads slowly and few commands need it."""
    if name != "set_queues":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mrc_bmv2.queue_setup import set_queues

    return set_queues
