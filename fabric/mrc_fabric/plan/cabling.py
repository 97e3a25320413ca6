"""A fabric's cables, one a row."""

from collections.abc import Iterator

from mrc_fabric.fabric import Fabric

HEADINGS = ("plane", "kind", "lower_node", "lower_port", "upper_node", "upper_port", "rate_bps")


def cables(fabric: Fabric, plane: int | None = None) -> Iterator[tuple[str | int, ...]]:
    """The rows of one plane, or of all. No cell holds a user's text."""
    for link in fabric.topology.links():
        if plane in (None, link.plane):
            kind = "host" if link.has_host else "fabric"
            rate = fabric.cables.between(*link.nodes).rate
            yield link.plane, kind, *link.lower, *link.upper, round(rate)
