from collections import Counter
from ipaddress import IPv6Address

from mrc_fabric import Fabric, Switch, addresses
from mrc_fabric.addresses import Role

FABRIC = Fabric(planes=3, t0_per_plane=2, t1_per_plane=5, hosts_per_t0=4)


def test_both_ends_of_every_cable_agree():
    far_end = {
        (switch.name, port.number): port.neighbor
        for switch in FABRIC.topology.switches
        for port in FABRIC.topology.ports(switch)
    }
    links = list(FABRIC.topology.links())
    assert len(links) == 3 * (8 + 2 * 5)
    assert max(Counter(end for link in links for end in link[1:]).values()) == 1
    for link in links:
        assert far_end[link.upper] == link.lower
        assert link.has_host or far_end[link.lower] == link.upper


def test_a_path_crosses_a_t1_only_between_t0s():
    across = FABRIC.topology.path(1, 6, FABRIC.topology.paths_in(2, 1, 6)[3])
    assert [switch.name for switch in across.switches] == ["p2-t0-0", "p2-t1-3", "p2-t0-1"]
    assert IPv6Address(across.destination) == IPv6Address("fcbb:bbbb:4800:8803:4801:c802::")
    local = FABRIC.topology.path(1, 2, 0)
    assert local.switches == (Switch(0, 0, 0),)
    assert IPv6Address(local.destination) == IPv6Address("fcbb:bbbb:4000:c002::")


def test_the_plan_holds_for_131072_hosts():
    largest = Fabric(planes=8, t0_per_plane=512, t1_per_plane=256, hosts_per_t0=256)
    assert largest.host_count == 131_072
    sids = [switch.usid for switch in largest.topology.switches]
    sids += [
        addresses.usid(Role.DOWNLINK, plane, place) for plane in range(8) for place in range(256)
    ]
    assert len(set(sids)) == len(sids)
    assert 0 < min(sids) <= max(sids) < 2**16
    routes = [
        largest.topology.path(0, 131_071, largest.topology.paths_in(plane, 0, 131_071)[uplink])
        for plane in range(8)
        for uplink in range(256)
    ]
    assert (
        len({route.ev for route in routes}) == len({route.destination for route in routes}) == 2048
    )
