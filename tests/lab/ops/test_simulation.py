"""A simulation, as a program makes, steps and inspects it."""

from dataclasses import replace

import pytest

from mrc_fabric import Fabric, InputError
from mrc_lab import Fault, Scenario, Simulation, Traffic, Workload, run_scenario

FABRIC = Fabric(planes=2, t0_per_plane=2, t1_per_plane=2, hosts_per_t0=2, link_rate=100e9)
TRAFFIC = [Traffic(senders=["h1", "h2", "h3"], to="h0", size="1MiB")]
INCAST = Scenario(fabric=FABRIC, traffic=TRAFFIC)
CUT = Fault(link=("p0-t0-1", "p0-t1-0"), action="down", at="20us")


def trimmed(sim):
    return sum(switch["totals"]["trimmed"] for switch in sim.counters().switches.values())


def test_stepping_and_reading_change_no_result():
    scenario, sim = INCAST.replace(faults=[CUT], seed=3), Simulation(FABRIC, seed=3)
    sim.launch(scenario, timeline=True)
    assert (sim.now, [size for _, size in sim.delivered()]) == (0, [0, 0, 0])
    assert all(sim.step() for _ in range(100))
    sim.advance(50e-6 - sim.now)
    assert sim.now == pytest.approx(50e-6) and trimmed(sim) and sim.paths()
    assert all(0 < size < 2**20 for _, size in sim.delivered())
    whole = run_scenario(scenario, engine="sim", timeline=True)
    assert replace(sim.finish(), wall_seconds=0) == replace(whole, wall_seconds=0)


def test_a_run_ends_with_its_traffic_however_far_the_clock_went():
    sim = Simulation(FABRIC)
    sim.launch(INCAST, timeline=True)
    sim.advance("1s")
    result = sim.finish()
    assert result.seconds == run_scenario(INCAST, engine="sim").seconds
    assert result.timeline.goodput.times[-1] == result.seconds
    assert not sim.step()


def test_each_run_counts_from_its_own_start_and_clears_its_faults():
    sim = Simulation(FABRIC)
    first = sim.run(INCAST.replace(faults=[CUT]))
    assert sim.faults() == {} and sim.health().ok
    ring = Workload(kind="all_reduce", size="64KiB")
    second = sim.run(INCAST.replace(workloads=[ring], faults=[CUT]), timeline=True)
    assert first.ok and second.ok and second.seconds < 2 * first.seconds
    assert first.switches["trimmed"] + second.switches["trimmed"] == trimmed(sim)
    assert sum(port.trimmed for port in second.timeline.ports) == second.switches["trimmed"]


def test_trimming_changes_under_traffic():
    sim = Simulation(FABRIC)
    sim.launch(INCAST)
    sim.advance("30us")
    tuned, before = sim.trim(enabled=False), trimmed(sim)
    assert before and tuned.writes == sum(sim.table_writes().values()) > 0
    assert sim.finish().switches["trimmed"] == before
    with pytest.raises(InputError, match="differs from the running one in trimming"):
        sim.run(INCAST)
    sim.trim(enabled=True, dscp=9)
    result = sim.run(INCAST.replace(fabric=sim.fabric))
    assert sum(flow.trims for flow in result.flows) == result.switches["trimmed_sent"] > 0


def test_a_denied_switch_drains_and_carries_nothing_more():
    sim = Simulation(FABRIC)
    sim.launch(INCAST)
    sim.advance("20us")
    assert sim.deny(switch="p0-t1-1") == "switch p0-t1-1"
    drained = sim.counters(["p0-t1-1"]).switches["p0-t1-1"]["queues"]
    assert sim.finish().ok
    after = sim.counters(["p0-t1-1"]).switches["p0-t1-1"]["queues"]
    data = [(one, other) for one, other in zip(drained, after, strict=True) if one["queue"] == 0]
    assert any(one["packets"]["sent"] for one, _ in data) and all(a == b for a, b in data)
    assert [entry.name for entry in sim.denylist()] == sim.allow() == ["switch p0-t1-1"]


def test_a_switch_that_is_off_has_no_counters():
    sim = Simulation(FABRIC)
    sim.add_faults([Fault(switch="p0-t1-0", action="reboot", duration="1ms")])
    assert list(sim.counters().problems) == ["p0-t1-0"]
    sim.advance("2ms")
    assert len(sim.counters().switches) == FABRIC.switch_count


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda sim: sim.advance(-1), "duration: expected a time"),
        (lambda sim: sim.finish(), "launch a scenario first"),
        (lambda sim: [sim.launch(INCAST), sim.run(INCAST)], "under way"),
        (lambda sim: sim.trim(sise=200), "did you mean size"),
        (lambda sim: sim.counters(["p9"]), "no switch 'p9'"),
        (lambda sim: sim.clear_faults([4]), "no fault 4"),
        (lambda sim: sim.add_faults([CUT, Fault(plane=5, action="down")]), "plane: expected"),
    ],
)
def test_misuse_is_named_and_injects_nothing(misuse, words):
    sim = Simulation(FABRIC)
    with pytest.raises(InputError, match=words):
        misuse(sim)
    assert sim.faults() == {}
