"""Scenarios on the simulated fabric, through the real P4 program."""

from collections import Counter

import pytest

from mrc_fabric import Fabric, InputError, Timing
from mrc_lab import Scenario, run_scenario
from mrc_lab.engines.sim.wires import Wire

SHAPE = {"planes": 2, "t0_per_plane": 2, "t1_per_plane": 3, "hosts_per_t0": 3, "link_rate": "25G"}
RTT = Timing.of(Fabric(**SHAPE), real_time=False).base_rtt
UPLINK = ["p0-t0-0", "p0-t1-1"]
INCAST = [{"from": ["h0", "h1", "h2", "h4"], "to": "h3", "size": "512KiB"}]


def run(*faults, traffic=({"from": "h0", "to": "h3", "size": "2MiB"},), seed=1, **fabric):
    values = {"fabric": SHAPE | fabric, "traffic": traffic, "faults": faults, "seed": seed}
    return run_scenario(Scenario.from_values(values), engine="sim")


def rtts(count):
    return f"{count * RTT}s"


def test_one_seed_gives_one_result():
    loss = {"link": ["h3", "*"], "action": "loss", "rate": "3%"}
    first, again, other = (
        run(loss, traffic=INCAST, seed=seed).to_json() | {"wall_seconds": 0} for seed in (1, 1, 2)
    )
    assert first == again
    assert first["seconds"] != other["seconds"]
    assert first["flows"][0]["sha256"] != other["flows"][0]["sha256"]


def test_a_clean_fabric_resends_nothing():
    [flow] = run().flows
    assert (flow.intact, flow.packets, flow.paths_used) == (True, 512, 6)
    assert flow.packets_by_plane == [256, 256]


def test_an_incast_is_trimmed_and_loses_nothing():
    result = run(traffic=INCAST)
    assert result.ok
    assert sum(flow.retransmits for flow in result.flows) == result.switches["trimmed"] > 0
    assert result.switches["dropped"] == sum(flow.timeouts for flow in result.flows) == 0


def test_an_incast_finishes_with_trimming_off():
    result = run(traffic=INCAST, trimming={"enabled": False})
    assert result.ok
    assert result.switches["dropped"] > result.switches["trimmed"] == 0


@pytest.mark.parametrize(
    "fault",
    [
        {"link": UPLINK, "action": "down"},
        {"link": ["h3", "p0-*"], "action": "down"},
        {"plane": 1, "action": "blackhole"},
        {"link": UPLINK, "action": "loss", "rate": "50%"},
        {"switch": "p1-t1-0", "action": "reboot", "for": rtts(5)},
        {"link": UPLINK, "action": "flap", "period": rtts(6)},
        {"link": ["h0", "p0-*"], "action": "flap", "period": rtts(6)},
    ],
    ids=lambda fault: "-".join(map(str, list(fault.values())[:2])),
)
def test_a_write_rides_out_a_fault(fault):
    result = run({"at": rtts(3)} | fault)
    assert result.ok
    assert 0 < result.flows[0].retransmits < 100
    assert list(result.table_writes) == (["p1-t1-0"] if fault["action"] == "reboot" else [])


def test_overlapping_faults_hold_until_the_last_ends():
    everything = {"link": ["h3", "*"], "action": "blackhole"}
    result = run(everything | {"for": "2ms"}, everything | {"at": "1ms", "for": "4ms"})
    assert result.ok
    assert 0.005 < result.seconds < 0.01


def test_with_every_plane_cut_a_flow_fails_with_a_reason():
    result = run({"at": rtts(3), "switch": "*-t1-*", "action": "blackhole"})
    assert not result.ok
    assert "no path reached it" in result.flows[0].error


@pytest.mark.parametrize("link", [UPLINK, ["h3", "p0-t0-1"]], ids=["uplink", "host link"])
def test_failover_agrees_with_what_the_link_saw(monkeypatch, link):
    swallowed, after = [], Counter()

    class Watched(Wire):
        def send(self, frame, is_message=False):
            if len(frame) > 4096 and self.loss:
                swallowed.append(self.clock.now)
                after[id(self)] = 0
            elif id(self) in after:
                after[id(self)] += len(frame) > 4096
            super().send(frame, is_message)

    monkeypatch.setattr("mrc_lab.engines.sim.network.Wire", Watched)
    [fault] = run({"at": rtts(3), "link": link, "action": "blackhole", "for": rtts(14)}).faults
    assert 0 <= swallowed[-1] - (3 * RTT + fault.failover_seconds) < RTT
    assert RTT < fault.failover_seconds < 10 * RTT
    assert after.total() > 0, "the link's return to use must not count"


def test_a_fault_that_meets_no_traffic_has_no_failover():
    aside = {"link": ["h1", "*"], "action": "down"}
    too_late = {"at": "1s", "link": UPLINK, "action": "down"}
    assert [f["failover_seconds"] for f in run(aside, too_late).to_json()["faults"]] == [None, None]
    apart = [{"from": "h0", "to": "h3", "size": "256KiB", "at": at} for at in (0, rtts(60))]
    between = {"at": rtts(30), "link": UPLINK, "action": "down", "for": rtts(10)}
    assert run(between, traffic=apart).faults[0].failover_seconds is None


def test_failover_leaves_out_the_time_when_nothing_was_sent():
    def failover(*starts):
        traffic = [
            {"from": f"h{n}", "to": f"h{n + 3}", "size": "1MiB", "at": rtts(at)}
            for n, at in enumerate(starts)
        ]
        return run({"link": UPLINK, "action": "down"}, traffic=traffic).faults[0].failover_seconds

    assert 0 < failover(0) < 10 * RTT
    assert failover(500) == pytest.approx(failover(0), abs=RTT / 2)
    assert 0 < failover(0, 500) < 10 * RTT


def test_a_sender_that_loses_carrier_fails_over_at_once():
    [fault] = run({"at": rtts(3), "link": ["h0", "p0-*"], "action": "down"}).faults
    assert fault.failover_seconds == 0


def test_counts_outlast_a_reboot():
    def reboot_at(time):
        reboot = {"at": rtts(time), "switch": "*-t0-1", "action": "reboot", "for": rtts(2)}
        late = {"from": "h0", "to": "h1", "size": 1, "at": rtts(300)}
        return run(reboot, traffic=[*INCAST, late]).switches

    assert reboot_at(200)["trimmed"] == reboot_at(1000)["trimmed"] > 0
    during = reboot_at(2)
    assert during["trimmed"] == during["trimmed_sent"] + during["trimmed_dropped"] > 0


@pytest.mark.parametrize(
    "fault",
    [{"action": "flap"}, {"action": "down", "period": "1s"}, {"action": "flap", "period": "1ns"}],
)
def test_a_flap_needs_a_sensible_period(fault):
    with pytest.raises(InputError, match="period: "):
        run({"link": UPLINK} | fault)
