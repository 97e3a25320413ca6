"""Small scenarios on `sim`, given as they would be typed."""

from mrc_lab import Scenario, run_scenario

SHAPE = {"planes": 1, "t0_per_plane": 3, "t1_per_plane": 3, "hosts_per_t0": 3, "link_rate": "25G"}
ACROSS = [{"from": "h0", "to": "h3", "size": "1MiB"}]


def scenario(fabric=(), **keys):
    return Scenario.from_values({"fabric": SHAPE | dict(fabric), **keys})


def run(fabric=(), pcap=None, **keys):
    return run_scenario(scenario(fabric, **keys), engine="sim", pcap=pcap)
