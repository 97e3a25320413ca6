"""The console over plain HTTP: its guard, its refusals, its figures and its metrics."""

import json
import signal
import time
from collections import Counter

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from mrc_fabric import MrcError
from mrc_lab import Fault, Scenario
from mrc_lab.console import monitor, panels
from mrc_lab.console.monitor import History
from mrc_lab.console.prober import Verdict
from mrc_lab.console.readings import HostState, Pair, Traffic
from mrc_lab.engines.folder import LabFolder
from mrc_lab.engines.realtime.runner import run_on_lab
from mrc_lab.ops.health import Health
from mrc_lab.timeline.recording import Sample, SlidingWindow
from mrc_lab.waiting import wait_for
from mrc_lab.workloads import payloads
from mrc_lab.workloads.experiment import RunOptions
from tests.lab.console.running import signal_process

CUT = {"plane": 0, "action": "down"}


def incast(lab):
    traffic = [{"from": ["h1", "h2", "h3"], "to": "h0", "size": "512KiB"}]
    scenario = Scenario.from_values({"fabric": lab.fabric, "traffic": traffic})
    return run_on_lab(lab, scenario, RunOptions(payloads.seeded(1), lambda done: None))


def test_it_listens_on_loopback_alone(console):
    sockets = psutil.net_connections()
    listening = [s.laddr for s in sockets if s.status == "LISTEN" and s.laddr.port == console.port]
    assert listening == [("127.0.0.1", console.port)]


def test_a_port_in_use_is_named(mrc, console):
    assert "already in use" in mrc("console", "--port", console.port, status=2).stderr


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "localhost.other.example:80"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
    ],
)
def test_a_stranger_cannot_act(console, lab, headers, status):
    assert console.act("fault", CUT, **headers)[0] == status
    assert lab.faults() == {}


def test_it_answers_through_a_tunnel_but_not_to_another_name(console):
    tunnel = {"Host": "localhost:9", "Origin": "http://localhost:9"}
    assert console.act("clear", {}, **tunnel) == (200, "no faults")
    assert console.request("GET", "/news", Host="other.example")[0] == 403


@pytest.mark.parametrize(
    ("action", "values", "cause"),
    [
        ("transfer", {"from": "h0", "to": "h9", "size": 1}, "no host 'h9'"),
        ("transfer", {"from": "h0", "to": "h1", "size": "2GiB"}, "at most"),
        ("transfer", {"from": "h0", "to": "h1", "size": "0"}, "at least one byte"),
        ("transfer", {"from": "h0", "to": "H0", "size": 1}, "h0 is both ends"),
        ("incast", {"to": "h1", "size": 2}, "at least one byte from each"),
        ("fault", CUT | {"for": "0"}, "no length"),
        ("fault", {"plane": 0, "action": "reboot", "for": "ever"}, "a reboot ends"),
        ("incast", {"to": "h1"}, "size: missing"),
        ("fault", {"link": "h0--p0-t0-0", "action": "reboot"}, "not reboot"),
        ("fault", {"switch": "p9-*", "action": "down"}, "no switch matches"),
        ("clear", {"number": 99}, "no fault 99"),
        ("trim", {"threshold": "10"}, "one full frame"),
        ("trim", {}, "expected a size"),
        ("trim", [], "a JSON object"),
    ],
)
def test_bad_input_is_named(console, action, values, cause):
    status, text = console.act(action, values)
    assert status == 400
    assert cause in text


def test_it_takes_what_its_own_fields_suggest(console, lab):
    assert console.act("trim", {"threshold": "16KB"})[0] == 200
    assert lab.fabric.trimming.threshold == 16_000
    assert console.act("trim", {"threshold": "Auto"})[0] == 200
    assert lab.fabric.trimming.threshold is None
    assert console.act("fault", CUT | {"for": "Ever"}) == (200, "plane 0 down, until it is cleared")
    assert console.act("clear", {}) == (200, "cleared plane 0 down")


def test_a_switch_that_was_never_filled_holds_the_page_back(lab, monkeypatch):
    def status(**state):
        states = {"p0-t0-0": {"problem": "unreachable", "refused": False} | state}
        monkeypatch.setattr(monitor, "ask_quickly", lambda lab, operation: states)

    monkeypatch.setattr(monitor, "_LONGEST_START", float("inf"))
    status(writes=0)
    with pytest.raises(MrcError, match="1 of its 1 switches have no tables yet"):
        monitor.LabSession(LabFolder.named(lab.name))
    status(writes=50)
    session = monitor.LabSession(LabFolder.named(lab.name))
    assert session.read(watched=False).problems == {"p0-t0-0": "unreachable"}


def test_clean_probes_are_not_called_healthy_while_hosts_lose_data(lab, monkeypatch):
    session = monitor.LabSession(LabFolder.named(lab.name))
    session.prober.latest = Verdict(Health([], 480, 16, [], []), clean_probes=30)
    monkeypatch.setattr(session.prober, "keep_going", lambda sparingly: None)

    def panel(lost):
        path = {"ev": 1, "plane": 0, "route": [], "state": "GOOD", "spare": False}
        counts = {"sent": 99, "marked": 0, "trimmed": 0, "lost": lost}
        hosts = HostState([Pair("h0", "h1", [path | counts])], [])
        monkeypatch.setattr(monitor, "ask_hosts", lambda lab: hosts)
        return panels.render(session.read(watched=True))["prober"]

    assert "healthy" in panel(lost=5)  # These were lost before the page was opened.
    later = panel(lost=6)
    assert "just lost data" in later and "healthy" not in later


def test_a_switch_that_hangs_is_named_until_it_goes_on(console, lab):
    def warning():
        return json.loads(console.request("GET", "/news")[1]).get("warning")

    signal_process(lab, "p1-t1-0", signal.SIGSTOP)
    try:
        assert wait_for(lambda: "p1-t1-0" in (warning() or ""), 60)
    finally:
        signal_process(lab, "p1-t1-0", signal.SIGCONT)
    assert wait_for(lambda: warning() == "", 60)


def test_metrics_agree_with_the_switches(console, lab):
    assert incast(lab).switches["trimmed"] > 0
    totals = Counter()
    for family in text_string_to_metric_families(console.request("GET", "/metrics")[1]):
        for sample in family.samples:
            totals[sample.name] += sample.value
    counted = sum((Counter(s["totals"]) for s in lab.counters().switches.values()), Counter())
    for scope in ("queue", "port"):
        assert totals[f"mrc_sai_{scope}_stat_trim_packets_total"] == counted["trimmed"]
    for scope in ("queue", "port", "switch"):
        stat = f"mrc_sai_{scope}_stat"
        assert totals[f"{stat}_tx_trim_packets_total"] == counted["trimmed_sent"]
        assert totals[f"{stat}_dropped_trim_packets_total"] == counted["trimmed_dropped"]
    assert totals["mrc_switch_up"] == lab.fabric.switch_count
    assert totals["mrc_link_bytes_total"] > 3 * 512 * 1024
    assert totals["mrc_paths"] == 2 + 4 + 4


def test_goodput_counts_any_traffic(lab):
    traffic = Traffic(lab)
    result = incast(lab)
    traffic.read()
    assert 0 < max(way.load for way in traffic.directions().values()) <= 1
    goodput = traffic.timeline(time.monotonic()).goodput
    assert list(goodput.values) == ["h0"]
    # It cannot tell a duplicate, or what is left of a trimmed packet, from new payload.
    duplicates = sum(flow.retransmits - flow.trims for flow in result.flows)
    extra = duplicates * 4096 + result.switches["trimmed"] * 256
    assert 0.99 * 3 * 2**19 < goodput.total("h0") / 8 < 1.01 * 3 * 2**19 + extra


def test_a_change_from_the_command_line_shows(mrc, console, lab):
    mrc("trim", "--off", "--name", lab.name)

    def is_marked():
        return "trimming off" in json.loads(console.request("GET", "/news")[1])["panels"]["goodput"]

    assert wait_for(is_marked, 60)
    assert console.act("trim", {"enabled": True})[1].startswith("trim at")


@pytest.mark.parametrize(
    ("idle", "busiest_link", "seconds"), [(2, 0.7, 4), (2, 0.99, 1), (2, 0, 1), (60, 0.7, 1)]
)
def test_it_slows_only_for_traffic_that_lacks_cpu(monkeypatch, idle, busiest_link, seconds):
    monkeypatch.setattr(monitor, "_machine_times", iter([(900, 1000), (900 + idle, 1200)]).__next__)
    assert monitor.RefreshPolicy().period(busiest_link) == seconds


def test_a_day_of_history_keeps_only_its_last_minute():
    window, history = SlidingWindow(60, 0), History(60)
    fault = Fault.from_values(CUT)
    for second in range(1, 86_400, 5):
        window.add(Sample(second, {"n": second}, {}))
        window.move_to(second)
        history.update(second, {second: fault})
    assert window.rates(["n"]).times == list(range(-65, 1, 5))
    assert [mark.start for mark in history.marks(second)] == list(range(-60, 1, 5))
