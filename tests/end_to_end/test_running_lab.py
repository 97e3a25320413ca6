"""`mrc status`, `counters`, `trim`, `apply` and `exec`, on a lab that stays up."""

import json
import random
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from mrc_host import connect
from mrc_lab import Lab
from mrc_lab.waiting import wait_for
from tests.conftest import SMALL_FABRIC


@pytest.fixture(scope="module")
def lab(engine):
    """Slow enough that the queues, and not a busy CPU, are what limits an incast."""
    with Lab.start(SMALL_FABRIC.model_copy(update={"link_rate": 4e6}), engine=engine) as running:
        yield running


@pytest.fixture
def ask(lab, mrc):
    def ask(*arguments):
        return json.loads(mrc(*arguments, "--name", lab.name, "--json").stdout)

    return ask


class Incast:
    """Three hosts write to h0 until they are told to finish."""

    def __init__(self, lab, stack):
        self.lab = lab
        receiver = stack.enter_context(lab.device("h0"))
        self.flows = []
        for host in ("h1", "h2", "h3"):
            device = stack.enter_context(lab.device(host))
            source, target = device.register(2**16), receiver.register(2**16)
            source.memory[:] = random.randbytes(2**16)
            self.flows.append((device, connect(device, receiver)[0], source, target))

    def during(self, command):
        process = subprocess.Popen(
            [sys.executable, "-m", "mrc_lab", *command], stdout=subprocess.DEVNULL
        )
        self.post()
        while process.poll() is None:
            self.post()
            self.finish()
        self.finish()
        assert process.returncode == 0

    def until_trimmed(self):
        def trimmed_again():
            self.post()
            self.post()
            self.finish()
            self.finish()
            return totals(self.lab)["trimmed_sent"] > before

        before = totals(self.lab)["trimmed_sent"]
        assert wait_for(trimmed_again, 60)

    def post(self):
        for _, qp, source, target in self.flows:
            qp.write(source, target.remote)

    def finish(self):
        for device, _, source, target in self.flows:
            device.wait(60).check()
            assert target.memory == source.memory


@pytest.fixture
def incast(lab):
    with ExitStack() as stack:
        yield Incast(lab, stack)


def totals(lab):
    switches = lab.counters().switches.values()
    return {
        name: sum(s["totals"][name] for s in switches)
        for name in ("trimmed", "trimmed_sent", "trimmed_dropped", "dropped")
    }


def test_counters_show_an_incast_at_the_port_where_it_met(lab, ask, mrc, incast):
    incast.until_trimmed()
    switches = ask("counters", "p0-t0-0", "p1-t0-0")["switches"].values()
    switch = max(switches, key=lambda counters: counters["totals"]["trimmed"])
    [to_h0] = [q for q in switch["queues"] if (q["port"], q["carries"]) == (1, "data")]
    assert to_h0["packets"]["trimmed"] == switch["ports"][0]["packets"]["trimmed"] > 0
    assert to_h0["high_water"] > 1
    assert [cell["counter"] for cell in switch["others"]] == ["sid_hits"]
    assert "p1-t1-1" in mrc("counters", "--name", lab.name).stdout
    assert "no switch 'p9'" in mrc("counters", "p9", "--name", lab.name, status=2).stderr


def test_watch_prints_a_reading_a_line_until_ctrl_c(lab):
    command = [
        sys.executable,
        "-m",
        "mrc_lab",
        "counters",
        "p0-t1-0",
        "--watch",
        "--interval",
        "0.1",
        "--json",
        "--name",
        lab.name,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watching:
        first, second = (json.loads(watching.stdout.readline()) for _ in range(2))
        watching.send_signal(signal.SIGINT)
        watching.communicate()
    assert first["time"] < second["time"]
    assert watching.returncode == 0


def test_changes_under_load_lose_no_packet_and_no_count(lab, ask, incast):
    before = totals(lab)
    steps = [
        ["--size", "512", "--queue", "2", "--threshold", "16KiB", "--keep-length"],
        ["--dscp", "9", "--ecn", "off"],
        ["--to", "h0", "--dscp", "11"],
        [
            "--size",
            "256",
            "--queue",
            "4",
            "--threshold",
            "auto",
            "--dscp",
            "auto",
            "--ecn",
            "auto",
            "--rewrite-length",
            "--clear-exceptions",
        ],
    ]
    for step in steps:
        incast.during(["trim", *step, "--name", lab.name])
        incast.until_trimmed()
    after = totals(lab)
    assert (after["dropped"], after["trimmed_dropped"]) == (
        before["dropped"],
        before["trimmed_dropped"],
    )
    assert wait_for(
        lambda: (now := totals(lab))["trimmed"] == now["trimmed_sent"] + now["trimmed_dropped"], 30
    )
    assert not lab.request("h0", "status")["discarded"].keys() & {"short", "bad_icrc"}
    assert 2 in {
        queue["queue"] for queue in ask("counters", "p0-t0-0")["switches"]["p0-t0-0"]["queues"]
    }
    assert ask("trim")["trimming"] == lab.fabric.trimming.to_json()


def test_a_bad_change_is_refused_whole(lab, ask, mrc):
    before = ask("trim")
    said = mrc("trim", "--queue", "5", "--size", "100", "--name", lab.name, status=2).stderr
    assert "expected 122 (which keeps the sequence number)" in said
    assert (
        "selects no port" in mrc("trim", "--off", "--to", "h9", "--name", lab.name, status=2).stderr
    )
    assert (
        "go with --on"
        in mrc("trim", "--size", "300", "--to", "h0", "--name", lab.name, status=2).stderr
    )
    assert ask("trim") == before


def test_status_shows_the_values_in_force(lab, ask, mrc):
    assert ask("trim", "--threshold", "20KiB")["writes"] > 0
    assert (
        "at a depth of 20 KiB (30 KiB for retransmissions)"
        in mrc("status", "--name", lab.name).stdout
    )
    ask("trim", "--threshold", "auto")


def test_an_edit_in_the_shell_stays_until_apply_and_apply_disturbs_nothing(lab, ask, mrc, incast):
    mrc(
        "shell",
        "p1-t1-0",
        "--name",
        lab.name,
        input='next(table_entry["routes"].read()).delete()\n',
    )
    assert ask("status")["edited"] == {"p1-t1-0": 1}
    assert {switch: n for switch, n in ask("apply")["writes"].items() if n} == {"p1-t1-0": 1}
    written, sent = lab.table_writes(), lab.counters().switches["p0-t0-0"]["totals"]["sent"]
    incast.during(["apply", "--name", lab.name])
    assert lab.table_writes() == written
    assert lab.counters().switches["p0-t0-0"]["totals"]["sent"] > sent  # A reload would clear it.


def test_exec_runs_inside_the_lab_and_passes_on_the_status(lab, mrc):
    script = "import socket, sys; print(*dict(socket.if_nameindex()).values()); sys.exit(7)"
    assert (
        "p0-t0-0_1"
        in mrc("exec", "--name", lab.name, "--", sys.executable, "-c", script, status=7).stdout
    )
    assert "cannot run no-such" in mrc("exec", "--name", lab.name, "--", "no-such", status=2).stderr
