"""A fabric's cables, one a row."""

from collections.abc import Iterator

from mrc_fabric import topology
from mrc_fabric.cables import cable
from mrc_fabric.fabric import Fabric

HEADINGS = ("plane", "kind", "lower_node", "lower_port", "upper_node", "upper_port", "rate_bps")


def cables(fabric: Fabric, plane: int | None = None) -> Iterator[tuple[str | int, ...]]:
    """Of one plane, or of all. Each cell is a number or a generated name, never a user's text."""
    for link in topology.links(fabric):
        if plane in (None, link.plane):
            kind = "host" if link.has_host else "fabric"
            rate = cable(fabric, link.lower.node, link.upper.node).rate
            yield link.plane, kind, *link.lower, *link.upper, round(rate)
