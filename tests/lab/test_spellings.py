"""What one part of the lab takes, the others take too."""

import pytest

from mrc_fabric import Fabric, InputError
from mrc_fabric.extensions import parse_match
from mrc_lab import load_scenario, load_with
from tests.lab.simulated import scenario

COUNTS = "planes: 1, t0_per_plane: 2, t1_per_plane: 1, hosts_per_t0: 2"


def write(folder, keys):
    path = folder / "s.yaml"
    path.write_text(f"fabric: {{{COUNTS}, {keys}}}\ntraffic: [{{from: h0, to: h1, size: 1}}]")
    return path


def test_auto_gives_the_default_in_a_file_and_in_a_setting(tmp_path):
    plain = load_scenario(write(tmp_path, "mtu: 4096")).fabric.to_json()
    automatic = "trimming: {threshold: auto, dscp: Auto, size: auto}, ecn: auto"
    assert load_scenario(write(tmp_path, automatic)).fabric.to_json() == plain
    fixed = write(tmp_path, "trimming: {threshold: 64KiB}")
    assert load_with(fixed, {"fabric.trimming.threshold": "auto"}).fabric.to_json() == plain
    with pytest.raises(InputError, match="unknown key"):
        load_scenario(write(tmp_path, "trimming: {treshold: auto}"))


def test_ecn_is_written_as_for_the_command(tmp_path):
    assert not load_scenario(write(tmp_path, "ecn: off")).fabric.ecn.enabled
    ramp = load_scenario(write(tmp_path, "ecn: 8KiB..32KB")).fabric.ecn
    assert (ramp.min_depth, ramp.max_depth) == (8192, 32000)


def test_an_entry_takes_sizes():
    typed = "1MiB", "1.5 kB", "1KiB..2KiB", "0x1b", "0b1", "10.0.0.1"
    assert list(map(parse_match, typed)) == [2**20, 1500, (1024, 2048), 27, 1, 0x0A000001]
    entry = {"table": "t", "action": "a", "params": {"limit": "1Mb"}}
    with pytest.raises(InputError, match="bits or bytes"):
        Fabric(planes=1, t0_per_plane=1, t1_per_plane=1, hosts_per_t0=1, entries=[entry])


def test_a_glob_of_senders_leaves_the_receiver_out():
    incast = scenario(traffic=[{"from": "H*", "to": "h2", "size": 10}])
    assert [flow.source for flow in incast.flows] == [0, 1, 3, 4, 5, 6, 7, 8]
    assert (incast.flows[0].name, incast.total_bytes) == ("h0-h2", 80)
    ring = scenario(workloads=[{"kind": "permutation", "hosts": ["h[1-3]", "h8"], "size": 10}])
    assert [flow.source for flow in ring.flows] == [1, 2, 3, 8]


@pytest.mark.parametrize(("glob", "problem"), [("p*", "no host matches"), ("h[2]", "the receiver")])
def test_a_glob_that_selects_no_sender_is_refused(glob, problem):
    with pytest.raises(InputError, match=f"from: .*{problem}"):
        scenario(traffic=[{"from": glob, "to": "h2", "size": 10}])
