"""Paths between hosts, and the entropy values (EVs) that name them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from mrc_fabric import addresses
from mrc_fabric.addresses import Role
from mrc_fabric.fabric import Fabric
from mrc_fabric.topology import Switch, host_name

_EPHEMERAL_PORTS = 0xC000
# In the EV of a path that returns to its source, by the tier at which it turns.
_T0_LOOP, _T1_LOOP = 0x8000_0000, 0xC000_0000


class Route(NamedTuple):
    """One way from a host to another."""

    ev: int
    plane: int
    switches: tuple[Switch, ...]  # Over ECMP, without the T1: the T0's hash chooses that.
    destination: int | None  # The outer IPv6 address that steers a packet. Over ECMP, none.


def routes_per_plane(fabric: Fabric, source: int, target: int) -> int:
    if source // fabric.hosts_per_t0 == target // fabric.hosts_per_t0:
        return 1
    return addresses.MAX_INDEXES if fabric.uses_ecmp else fabric.t1_per_plane


def route(fabric: Fabric, source: int, target: int, plane: int, uplink: int) -> Route:
    """T0, T1, T0, downlink; or T0, downlink when the two hosts share a T0.

    Over ECMP, `uplink` only tells one EV from another.
    """
    first = Switch(plane, 0, source // fabric.hosts_per_t0)
    last = Switch(plane, 0, target // fabric.hosts_per_t0)
    if fabric.uses_ecmp:
        return Route(_ev(plane << 10 | uplink), plane, tuple({first: None, last: None}), None)
    hops = (first,) if first == last else (first, Switch(plane, 1, uplink), last)
    return _route_through(hops, target % fabric.hosts_per_t0, plane << 10 | uplink)


def loops(fabric: Fabric, host: int) -> Iterator[Route]:
    """In each plane, the ways back to a host from its T0 and from its share of the T1s."""
    t0_number, place = divmod(host, fabric.hosts_per_t0)
    for plane in range(fabric.planes):
        t0 = Switch(plane, 0, t0_number)
        share = range(place, fabric.t1_per_plane, fabric.hosts_per_t0)
        yield _route_through((t0,), place, plane << 10, _T0_LOOP)
        for uplink in share:
            hops = t0, Switch(plane, 1, uplink), t0
            yield _route_through(hops, place, plane << 10 | uplink, _T1_LOOP)


def uplink_of(ev: int) -> int:
    return ev % addresses.MAX_INDEXES


def path_number(ev: int) -> int:
    """The plane and the uplink, in 14 bits."""
    return ev % (addresses.MAX_PLANES * addresses.MAX_INDEXES)


def split_path_number(number: int) -> tuple[int, int]:
    return divmod(number, addresses.MAX_INDEXES)


def nodes_on(source: int, target: int, way: Route) -> tuple[str, ...]:
    names = [switch.name for switch in way.switches]
    if way.destination is None and len(names) > 1:
        names.insert(1, f"p{way.plane}-t1-?")
    return host_name(source), *names, host_name(target)


def link_names(nodes: Sequence[str]) -> list[str]:
    """Of the links that join these nodes in turn. The end nearer the hosts comes first."""
    return ["--".join(sorted(ends)) for ends in pairwise(nodes)]


def _route_through(hops: tuple[Switch, ...], place: int, path: int, flags: int = 0) -> Route:
    plane = hops[0].plane
    downlink = addresses.usid(Role.DOWNLINK, plane, place)
    destination = addresses.container([*(switch.usid for switch in hops), downlink])
    return Route(flags | _ev(path), plane, hops, destination)


def _ev(path: int) -> int:
    """Shifts erase the path, so it also rides in the flow label (high half) and UDP source port."""
    return (path + 1) << 16 | _EPHEMERAL_PORTS | path
