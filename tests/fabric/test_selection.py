"""Globs select what a search of every link would, without making that search."""

import itertools
from fnmatch import fnmatchcase

import pytest

from mrc_fabric import Fabric, InputError
from mrc_fabric.topology import TwoTier
from mrc_lab import Fault, Scenario

FABRIC = Fabric(planes=2, t0_per_plane=3, t1_per_plane=2, hosts_per_t0=4)
LARGEST = {"planes": 16, "t0_per_plane": 1024, "t1_per_plane": 1024, "hosts_per_t0": 8}
GLOBS = ["*", "h*", "h5", "h1?", "*1", "p1-*", "*-t0-*", "p0-t1-1", "p?-t0-[12]", "[hp]0*", "x", ""]


def test_links_between_any_two_globs():
    for globs in itertools.product(GLOBS, repeat=2):
        expected = [
            link
            for link in FABRIC.topology.links()
            for ends in [(link.lower.node, link.upper.node)]
            if any(all(map(fnmatchcase, order, globs)) for order in (ends, ends[::-1]))
        ]
        ends = (FABRIC.topology.select(glob) for glob in globs)
        assert list(FABRIC.topology.links_between(*ends)) == expected, globs


def test_ports_towards_any_glob():
    for glob, switch in itertools.product(GLOBS, FABRIC.topology.switches):
        ports = FABRIC.topology.ports(switch)
        expected = {port.number for port in ports if fnmatchcase(port.neighbor.node, glob)}
        assert FABRIC.topology.select(glob).ports_from(switch) == expected, (glob, switch)


def test_a_fabric_of_millions_of_links_is_checked_without_visiting_them(monkeypatch):
    visited, ports = [], TwoTier.ports
    monkeypatch.setattr(TwoTier, "ports", lambda *args: visited.append(args) or ports(*args))
    fabric = Fabric.from_values(LARGEST | {"trimming": {"ports": [{"switch": "p15-t1-1023"}]}})
    with pytest.raises(InputError, match="this selects no port"):
        Fabric.from_values(LARGEST | {"trimming": {"ports": [{"to": "p16-*"}]}})
    traffic, faults = [{"from": "h0", "to": "h1", "size": 1}], [{"plane": 15, "action": "down"}]
    flaps = {"count": 1, "every": "1s", "for": "1s"}
    Scenario.from_values({"fabric": fabric, "traffic": traffic, "faults": faults, "flaps": flaps})
    rules = [{"link": ["p15-t0-63", "*"], "rate": "1M"}]
    Fabric.from_values(LARGEST | {"t0_per_plane": 64, "t1_per_plane": 64, "links": rules})
    assert len(Fault(link=("*", "h8191"), action="down").links(fabric)) == 16
    assert len(visited) <= 20  # One T0 for each check, and one for each link that was listed.
