"""What a command assumed or chose for the user, it says."""

import re
import resource

import pytest

from mrc_fabric import InputError
from mrc_lab.cli.trace import _outcome
from mrc_lab.ops.trace import Hop, Journey, Trace
from mrc_lab.workloads import memory
from tests.lab.simulated import scenario

FABRIC = "{planes: 1, t0_per_plane: 2, t1_per_plane: 1, hosts_per_t0: 1, link_rate: 100Gb/s}"


def test_a_repeated_option_says_which_was_taken(mrc):
    twice = "--p4", "one.p4", "--p4=two.txt", "--set", "seed=1", "--set", "qps=1"
    said = mrc("run", "absent.yaml", *twice, status=2).stderr
    assert said.count("note:") == 1 and "--p4 was given 2 times; taking the last, two.txt" in said
    said = mrc("trim", "--on", "--off", "--json", "--json", "--name", "absent", status=2).stderr
    assert said.count("note:") == 1 and "taking the last, --off" in said
    links = "--link", "a", "b", "--link", "c", "d"
    assert "the last, c d" in mrc("deny", "add", *links, "--name", "absent", status=2).stderr


def test_tables_name_their_time_base_and_offer_the_other(mrc, tmp_path):
    (tmp_path / "f.yaml").write_text(FABRIC)
    lab = mrc("tables", tmp_path / "f.yaml", "p0-t1-0")
    assert re.search(r"for a real-time lab \(round trip 4 ms.*--time-base hardware", lab.stderr)
    hardware = mrc("tables", tmp_path / "f.yaml", "p0-t1-0", "--time-base", "hardware")
    assert "depths are for hardware" in hardware.stderr
    assert "=50000000" in lab.stdout and "=50000000" not in hardware.stdout
    assert re.search(r"=11[78]\d{3}\b", hardware.stdout)


def test_a_packet_that_ends_at_the_wrong_host_names_it():
    hops = [
        Hop(*ends, 0, "::", 64, 0, 0, 100, False) for ends in [("h0", "p0-t0-0"), ("p0-t0-0", "h2")]
    ]
    journey = Journey(0, 0, False, hops=hops)
    said = _outcome(Trace("h0", "h1", [journey], 1, 0), journey)
    assert "p0-t0-0 delivered it to the host h2" in said


def test_traffic_that_cannot_fit_in_memory_is_refused_before_it_starts(mrc, tmp_path):
    traffic = "traffic: [{from: [h0, h0, h0, h0], to: h1, size: 1GiB}]"
    (tmp_path / "s.yaml").write_text(f"fabric: {FABRIC}\n{traffic}")
    small = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))}
    assert "needs 8 GiB of memory" in mrc("run", tmp_path / "s.yaml", status=2, **small).stderr


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "a" / "b").mkdir(parents=True)
    files = {"own": "0::/a/b\n", "a/b/memory.max": "max\n", "a/memory.max": f"{5 * 2**20}\n"}
    for name, text in (files | {"a/memory.stat": f"anon {2**20}\nfile 9999999\nshmem 0\n"}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_OWN_CGROUP", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    memory.check_memory(scenario(traffic=[{"from": "h0", "to": "h1", "size": "2MiB"}]))
    with pytest.raises(InputError, match=r"needs 6 MiB.*container's limit leaves 4 MiB"):
        memory.check_memory(scenario(traffic=[{"from": "h0", "to": "h1", "size": "3MiB"}]))
