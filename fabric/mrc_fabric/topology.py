"""Names, ports and cables."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mrc_fabric import addresses
from mrc_fabric.addresses import Role
from mrc_fabric.errors import InputError
from mrc_fabric.fabric import Fabric

_SWITCH_NAME = re.compile(r"p([0-9]{1,4})-t([01])-([0-9]{1,4})")


class Switch(NamedTuple):
    plane: int
    tier: int
    number: int

    @property
    def name(self) -> str:
        return f"p{self.plane}-t{self.tier}-{self.number}"

    @property
    def role(self) -> Role:
        return Role.T1 if self.tier else Role.T0

    @property
    def usid(self) -> int:
        return addresses.usid(self.role, self.plane, self.number)

    @property
    def mac(self) -> int:
        return addresses.mac(self.role, self.plane, self.number)


class End(NamedTuple):
    """One end of a cable. A switch counts its ports from 1; a host's port is its plane."""

    node: str
    port: int


class Port(NamedTuple):
    """A switch's port, and what is on the other side."""

    number: int
    neighbor: End
    neighbor_usid: int
    neighbor_mac: int
    faces_host: bool


class Link(NamedTuple):
    plane: int
    lower: End  # The host, or the T0 of a T0-T1 link.
    upper: End

    @property
    def has_host(self) -> bool:
        return self.lower.node.startswith("h")


def host_name(host: int) -> str:
    return f"h{host}"


def find_host(fabric: Fabric, name: str) -> int:
    digits = name.lower().removeprefix("h")
    if digits.isdecimal() and len(digits) < 10:
        host = int(digits)
        if host < fabric.host_count and host_name(host) == name.lower():
            return host
    raise InputError(f"no host {name!r}; this fabric has h0 to h{fabric.host_count - 1}")


def switches(fabric: Fabric) -> list[Switch]:
    return [
        Switch(plane, tier, number)
        for plane in range(fabric.planes)
        for tier, count in enumerate((fabric.t0_per_plane, fabric.t1_per_plane))
        for number in range(count)
    ]


def parse_switch(name: str) -> Switch | None:
    match = _SWITCH_NAME.fullmatch(name)
    return Switch(*map(int, match.groups())) if match else None


def find_switch(fabric: Fabric, name: str) -> Switch:
    if switch := parse_switch(name.lower()):
        count = fabric.t1_per_plane if switch.tier else fabric.t0_per_plane
        if switch.plane < fabric.planes and switch.number < count and switch.name == name.lower():
            return switch
    last = Switch(fabric.planes - 1, 1, fabric.t1_per_plane - 1)
    raise InputError(f"no switch {name!r}; this fabric has p0-t0-0 to {last.name}")


def ports(fabric: Fabric, switch: Switch) -> Iterator[Port]:
    """A T0's downlinks and then its uplinks, or a T1's port to each T0."""
    plane = switch.plane
    if switch.tier == 1:
        for number in range(fabric.t0_per_plane):
            t0 = Switch(plane, 0, number)
            uplink = End(t0.name, fabric.hosts_per_t0 + switch.number + 1)
            yield Port(number + 1, uplink, t0.usid, t0.mac, faces_host=False)
        return
    for place in range(fabric.hosts_per_t0):
        host = switch.number * fabric.hosts_per_t0 + place
        yield Port(
            place + 1,
            End(host_name(host), plane),
            addresses.usid(Role.DOWNLINK, plane, place),
            addresses.mac(Role.DOWNLINK, plane, host),
            faces_host=True,
        )
    for number in range(fabric.t1_per_plane):
        t1 = Switch(plane, 1, number)
        downlink = End(t1.name, switch.number + 1)
        yield Port(fabric.hosts_per_t0 + number + 1, downlink, t1.usid, t1.mac, faces_host=False)


def link_count(fabric: Fabric) -> int:
    return fabric.planes * (fabric.host_count + fabric.t0_per_plane * fabric.t1_per_plane)


def no_link(fabric: Fabric, one: str, other: str) -> str:
    """Says that these two names select no link, and which would."""
    last_t0 = Switch(fabric.planes - 1, 0, fabric.t0_per_plane - 1).name
    last_t1 = Switch(fabric.planes - 1, 1, fabric.t1_per_plane - 1).name
    return (
        f"no link joins {one!r} and {other!r}; a link joins a host (h0 to "
        f"h{fabric.host_count - 1}) to its T0, or a T0 to a T1 of its plane "
        f"(p0-t0-0 to {last_t0} and p0-t1-0 to {last_t1})"
    )


def links(fabric: Fabric) -> Iterator[Link]:
    for switch in switches(fabric):
        if switch.tier == 0:
            for port in ports(fabric, switch):
                here = End(switch.name, port.number)
                ends = (port.neighbor, here) if port.faces_host else (here, port.neighbor)
                yield Link(switch.plane, *ends)
