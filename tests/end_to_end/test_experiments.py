"""`mrc demo` and `mrc run`, on every engine."""

import hashlib
import json
import subprocess
import sys

import pytest

from mrc_lab.bundled import EXAMPLES
from tests.conftest import REAL_TIME_ENGINES, require_engine

FABRIC = (
    "fabric: {planes: 2, t0_per_plane: 2, t1_per_plane: 2, hosts_per_t0: 3, link_rate: 5Mb/s%s}\n"
)


@pytest.fixture(params=[*REAL_TIME_ENGINES, "sim"])
def any_engine(request):
    return require_engine(request.param)


@pytest.fixture
def run(mrc, tmp_path, any_engine):
    def run(rest, settings="", status=0):
        (tmp_path / "scenario.yaml").write_text(FABRIC % settings + rest)
        done = mrc(
            "run", tmp_path / "scenario.yaml", "--engine", any_engine, "--json", status=status
        )
        return json.loads(done.stdout)

    return run


def test_the_demo_carries_a_users_file(mrc, any_engine):
    file = EXAMPLES.parent / "bmv2" / "mrc_bmv2" / "compiled" / "mrc.json"
    demo = json.loads(mrc("demo", "--file", file, "--engine", any_engine, "--json").stdout)
    assert demo["ok"]
    assert demo["file"]["received_sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    assert demo["spray"]["flows"][0]["paths_used"] == 16
    assert demo["incast_and_cut"]["switches"]["trimmed"] > 0
    assert demo["incast_and_cut"]["table_writes"] == {}


def test_an_incast_is_trimmed_and_not_dropped(run, any_engine):
    result = run(
        "traffic: [{name: in, from: [h1, h2, h3, h4, h5], to: h0, size: 200KiB}]",
        ", link_delay: 1us",
    )
    assert (result["format"], result["engine"], result["ok"]) == (1, any_engine, True)
    assert [(flow["name"], flow["from"]) for flow in result["flows"]] == [
        ("in", f"h{n}") for n in range(1, 6)
    ]
    for flow in result["flows"]:
        assert sum(flow["packets_by_plane"]) == flow["packets"] == 50 + flow["retransmits"]
    counts = result["switches"]
    assert counts["trimmed"] == counts["trimmed_sent"] + counts["trimmed_dropped"] > 0
    assert counts["dropped"] == 0
    assert any("link_delay is not applied" in note for note in result["notes"]) == (
        any_engine != "sim"
    )


@pytest.mark.parametrize(
    "fault",
    [
        "link: [p0-t0-0, p0-t1-1], action: down",
        "link: [h3, p1-t0-1], action: down",
        "plane: 1, action: blackhole",
        "link: [h3, '*'], action: loss, rate: 10%",
    ],
)
def test_a_link_fault_costs_packets_and_no_table_write(run, fault):
    result = run(f"traffic: [{{from: h0, to: h3, size: 1MiB}}]\nfaults: [{{at: 200ms, {fault}}}]")
    assert result["flows"][0]["intact"]
    assert result["flows"][0]["retransmits"] > 0
    assert result["table_writes"] == {}


def test_switches_that_reboot_are_filled_again_and_no_others_are_written(run):
    """With every T1 gone, the write can finish only if they come back."""
    result = run(
        "traffic: [{from: h0, to: h3, size: 1MiB}]\n"
        "faults: [{at: 200ms, switch: '*-t1-*', action: reboot, for: 200ms}]"
    )
    assert result["flows"][0]["intact"]
    assert result["table_writes"]
    assert all("-t1-" in switch for switch in result["table_writes"])


def test_a_write_that_cannot_arrive_fails_the_run(mrc, tmp_path):
    (tmp_path / "s.yaml").write_text(
        FABRIC % ""
        + "traffic: [{from: h0, to: h3, size: 1}]\nfaults: [{switch: '*', action: blackhole}]"
    )
    said = mrc("run", tmp_path / "s.yaml", "--engine", "sim", status=1).stdout
    assert "h0-h3 from h0 failed: retries ran out" in said


def test_auto_says_why_a_fast_fabric_goes_to_sim_and_real_time_refuses_it(mrc, tmp_path):
    (tmp_path / "s.yaml").write_text(
        FABRIC.replace("5Mb/s", "100G") % "" + "traffic: [{from: h0, to: h3, size: 1}]"
    )
    assert "engine: sim (link_rate is 100 Gb/s" in mrc("run", tmp_path / "s.yaml").stderr
    assert (
        "real time allows 1 Gb/s"
        in mrc("run", tmp_path / "s.yaml", "--engine", "embedded", status=2).stderr
    )


def test_the_verbs_example_runs():
    require_engine("embedded")
    done = subprocess.run(
        [sys.executable, EXAMPLES / "verbs.py"], capture_output=True, text=True, timeout=150
    )
    assert "h1 got 240000 bytes with immediate 42" in done.stdout, done.stderr
