"""Paths between hosts, and the entropy values (EVs) that name them."""

from typing import NamedTuple

from mrc_fabric import addresses
from mrc_fabric.addresses import Role
from mrc_fabric.fabric import Fabric
from mrc_fabric.topology import Switch

_EPHEMERAL_PORTS = 0xC000


class Route(NamedTuple):
    """One way from a host to another."""

    ev: int
    plane: int
    switches: tuple[Switch, ...]
    destination: int  # The outer IPv6 address that steers a packet this way.


def routes_per_plane(fabric: Fabric, source: int, target: int) -> int:
    same_t0 = source // fabric.hosts_per_t0 == target // fabric.hosts_per_t0
    return 1 if same_t0 else fabric.t1_per_plane


def route(fabric: Fabric, source: int, target: int, plane: int, uplink: int) -> Route:
    """T0, T1, T0, downlink; or T0, downlink when the two hosts share a T0."""
    first = Switch(plane, 0, source // fabric.hosts_per_t0)
    last = Switch(plane, 0, target // fabric.hosts_per_t0)
    hops = (first,) if first == last else (first, Switch(plane, 1, uplink), last)
    downlink = addresses.usid(Role.DOWNLINK, plane, target % fabric.hosts_per_t0)
    destination = addresses.container([*(switch.usid for switch in hops), downlink])
    # The shifts erase the path, so it also rides in the flow label (high half) and UDP source port.
    path = plane << 10 | uplink
    return Route((path + 1) << 16 | _EPHEMERAL_PORTS | path, plane, hops, destination)


def uplink_of(ev: int) -> int:
    return ev % addresses.MAX_INDEXES
