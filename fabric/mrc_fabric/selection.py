"""What a name or a glob selects.

A file is checked before its size meets an engine's limit, and can describe 33 million links.
So names are matched against nodes, once each, and links are made only as they are asked for.
"""

import fnmatch
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from mrc_fabric import topology
from mrc_fabric.fabric import Fabric
from mrc_fabric.topology import End, Link, Switch

_WILDCARDS = frozenset("*?[")

_Node = TypeVar("_Node", int, Switch)
_Shape = tuple[int, int, int, int]  # The key of the caches: comparing whole fabrics is slow.


class Nodes:
    """Some of a fabric's hosts and switches."""

    def __init__(self, fabric: Fabric, hosts: Iterable[int], switches: Iterable[Switch]) -> None:
        self.switches = dict.fromkeys(switches)  # In the fabric's order.
        self._downlinks: defaultdict[int, set[int]] = defaultdict(set)  # By T0 number.
        self._trunks: defaultdict[tuple[int, int], set[int]] = defaultdict(set)  # By plane, tier.
        for host in hosts:
            t0, place = divmod(host, fabric.hosts_per_t0)
            self._downlinks[t0].add(place + 1)
        for plane, tier, number in self.switches:
            self._trunks[plane, 1 - tier].add(number + 1 + tier * fabric.hosts_per_t0)

    def ports_from(self, switch: Switch) -> set[int]:
        """The ports of this switch that lead to one of these nodes."""
        trunks = self._trunks[switch.plane, switch.tier]
        return trunks if switch.tier else trunks | self._downlinks[switch.number]


def nodes(fabric: Fabric, glob: str, *, hosts: bool = True) -> Nodes:
    shape = fabric.planes, fabric.t0_per_plane, fabric.t1_per_plane, fabric.hosts_per_t0
    return _nodes(shape, glob, hosts and glob.startswith(("h", *_WILDCARDS)))


def links(fabric: Fabric, one: Nodes, other: Nodes) -> Iterator[Link]:
    """Those that join the two sets, in the order of `topology.links`."""
    for t0 in nodes(fabric, "p*-t0-*").switches:
        numbers = other.ports_from(t0) if t0 in one.switches else set()
        if t0 in other.switches:
            numbers = numbers | one.ports_from(t0)
        for port in topology.ports(fabric, t0) if numbers else ():
            if port.number in numbers:
                here = End(t0.name, port.number)
                ends = (port.neighbor, here) if port.faces_host else (here, port.neighbor)
                yield Link(t0.plane, *ends)


@functools.lru_cache(64)
def _nodes(shape: _Shape, glob: str, with_hosts: bool) -> Nodes:
    fabric, switches = _switches(shape)
    hosts = _hosts(fabric.host_count) if with_hosts else {}
    return Nodes(fabric, _matching(hosts, glob), _matching(switches, glob))


@functools.lru_cache(1)
def _switches(shape: _Shape) -> tuple[Fabric, dict[str, Switch]]:
    planes, t0s, t1s, hosts = shape
    fabric = Fabric(planes=planes, t0_per_plane=t0s, t1_per_plane=t1s, hosts_per_t0=hosts)
    return fabric, {switch.name: switch for switch in topology.switches(fabric)}


@functools.lru_cache(1)
def _hosts(count: int) -> dict[str, int]:
    return {topology.host_name(host): host for host in range(count)}


def _matching(by_name: dict[str, _Node], glob: str) -> list[_Node]:
    if _WILDCARDS.isdisjoint(glob):
        return [by_name[glob]] if glob in by_name else []
    return [by_name[name] for name in fnmatch.filter(by_name, glob)]
