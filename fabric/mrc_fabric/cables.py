"""Each link's rate and delay: the fabric's, but for oversubscription and its `links` rules."""

from collections.abc import Iterator
from typing import NamedTuple

from mrc_fabric import selection, topology
from mrc_fabric.fabric import Fabric
from mrc_fabric.schema import KeyProblem

DEFAULT_LINK_DELAY = 1e-6

_MOST_LINKS_WITH_RULES = 2**17  # Each link is matched against each rule.


class Cable(NamedTuple):
    rate: float
    delay: float


def cable(fabric: Fabric, one: str, other: str) -> Cable:
    """The one that joins these two nodes."""
    rate, delay = _usual(fabric, to_host=one.startswith("h") or other.startswith("h"))
    for rule in fabric.links or ():
        if rule.joins(one, other):
            rate, delay = rule.rate or rate, delay if rule.delay is None else rule.delay
    return Cable(rate, delay)


def host_rates(fabric: Fabric, host: int) -> list[float]:
    """Of its port on each plane."""
    t0s = (topology.Switch(plane, 0, host // fabric.hosts_per_t0) for plane in range(fabric.planes))
    return [cable(fabric, topology.host_name(host), t0.name).rate for t0 in t0s]


def slowest_path(fabric: Fabric, bits: int) -> Iterator[Cable]:
    """Four cables that take at least as long as any path's to carry these bits and answer."""
    for to_host in (True, False):
        cables = [_usual(fabric, to_host=to_host)]
        if fabric.links:
            links = (link for link in topology.links(fabric) if link.has_host == to_host)
            cables = [cable(fabric, link.lower.node, link.upper.node) for link in links]
        cables.sort(key=lambda one: 2 * one.delay + bits / one.rate)
        yield from (cables * 2)[-2:]


def check_rules(fabric: Fabric) -> None:
    """A rule that selects nothing is a mistake, and would otherwise pass in silence."""
    if (count := topology.link_count(fabric)) > _MOST_LINKS_WITH_RULES:
        raise KeyProblem(
            f"for fabrics of up to {_MOST_LINKS_WITH_RULES} links, not {count}", "links"
        )
    for number, rule in enumerate(fabric.links or ()):
        ends = [selection.nodes(fabric, end) for end in rule.link]
        if not any(selection.links(fabric, *ends)):
            raise KeyProblem(topology.no_link(fabric, *rule.link), "links", number, "link")
        is_faster = (rule.rate or 0) > fabric.link_rate
        if is_faster and any(link.has_host for link in selection.links(fabric, *ends)):
            problem = "a host's link cannot be faster than link_rate, which is its NIC's"
            raise KeyProblem(problem, "links", number, "rate")


def _usual(fabric: Fabric, *, to_host: bool) -> Cable:
    delay = DEFAULT_LINK_DELAY if fabric.link_delay is None else fabric.link_delay
    return Cable(fabric.link_rate if to_host else fabric.uplink_rate, delay)
