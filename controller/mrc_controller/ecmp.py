"""Routes by host address, as a routing protocol would leave them once it had converged.

A T0 spreads over the T1s that both it and the destination's T0 can still reach. Group 0 serves
every destination whose own links are whole, and group n + 1 serves T0 n when they are not.
"""

from collections.abc import Iterable, Iterator, Set
from ipaddress import IPv6Network, summarize_address_range

from mrc_controller.entries import Entry
from mrc_fabric import Fabric, Switch, addresses, topology
from mrc_fabric.extensions import Prefix


def ecmp_entries(fabric: Fabric, switch: Switch, failed: Set[str]) -> Iterator[Entry]:
    if switch.tier == 1:
        for t0 in range(fabric.t0_per_plane):
            yield from _routes(_hosts_of(fabric, t0), "forward", port=t0 + 1)
        return
    for place in range(fabric.hosts_per_t0):
        host = switch.number * fabric.hosts_per_t0 + place
        yield from _routes([IPv6Network(addresses.host_address(host))], "forward", port=place + 1)
    cut = _cut_uplinks(switch.plane, failed)
    own = [t1 for t1 in range(fabric.t1_per_plane) if t1 not in cut.get(switch.number, ())]
    yield from _group(fabric, 0, [addresses.HOST_NETWORK], own)
    for t0 in sorted(cut.keys() - {switch.number}):
        shared = [t1 for t1 in own if t1 not in cut[t0]]
        if shared != own:
            yield from _group(fabric, t0 + 1, _hosts_of(fabric, t0), shared)


def affected_switches(fabric: Fabric, links: Set[str]) -> list[Switch]:
    """Those whose routes may depend on whether these links work."""
    planes = [plane for plane in range(fabric.planes) if _cut_uplinks(plane, links)]
    return [Switch(plane, 0, t0) for plane in planes for t0 in range(fabric.t0_per_plane)]


def _cut_uplinks(plane: int, failed: Set[str]) -> dict[int, set[int]]:
    """By the number of the T0, the numbers of the T1s."""
    cut: dict[int, set[int]] = {}
    for link in failed:
        t0, t1 = map(topology.parse_switch, link.split("--"))
        if t0 and t1 and t0.plane == plane:
            cut.setdefault(t0.number, set()).add(t1.number)
    return cut


def _group(
    fabric: Fabric, group: int, prefixes: Iterable[IPv6Network], t1s: list[int]
) -> Iterator[Entry]:
    for member, t1 in enumerate(t1s):
        port = {"port": fabric.hosts_per_t0 + t1 + 1}
        yield Entry("group_members", {"group": group, "member": member}, "use_port", port)
    yield from _routes(prefixes, "spread", group=group, size=len(t1s))


def _hosts_of(fabric: Fabric, t0: int) -> Iterator[IPv6Network]:
    first = t0 * fabric.hosts_per_t0
    return summarize_address_range(
        addresses.host_address(first), addresses.host_address(first + fabric.hosts_per_t0 - 1)
    )


def _routes(prefixes: Iterable[IPv6Network], action: str, **params: int) -> Iterator[Entry]:
    for prefix in prefixes:
        match = {"destination": Prefix(int(prefix.network_address), prefix.prefixlen)}
        yield Entry("routes", match, action, params)
