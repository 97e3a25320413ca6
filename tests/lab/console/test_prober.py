"""The console's rounds of probes, on the simulated fabric."""

from functools import partial

from mrc_host.agent.channel import Unreachable
from mrc_lab import Fault
from mrc_lab.console.panels import prober_panel
from mrc_lab.console.prober import LinkTester
from tests.lab.ops.test_health import Sim

TRUNK = {"link": "p0-t0-1--p0-t1-2"}
LOSS = {"action": "loss", "rate": "5%"}


def start(sim, ask=None):
    pause = partial(sim.clock.advance, sim.timing.timeout)
    return LinkTester(sim.fabric, ask or sim.network.request, pause)


def rounds(tester, count):
    return [verdict for _ in range(count) for verdict in tester.round()]


def named(verdict):
    return [f"{finding.name} {finding.state}" for finding in verdict.health.findings]


def test_healthy_is_said_only_after_enough_probes():
    first, *_, last = map(prober_panel, rounds(start(Sim()), 3))
    assert "checking" in first and "healthy" not in first
    assert "healthy" in last and "No loss in 30 probes" in last


def test_a_link_that_loses_5_percent_is_named_until_it_recovers():
    sim = Sim()
    tester = start(sim)
    rounds(tester, 3)
    [number] = sim.injector.add_all([Fault.from_values(TRUNK | LOSS)])
    rounds(tester, 5)
    assert {tuple(named(verdict)) for verdict in rounds(tester, 5)} == {("p0-t0-1--p0-t1-2 lossy",)}
    sim.injector.clear(number)
    assert rounds(tester, 1)[-1].health.ok


def test_a_very_lossy_link_is_not_called_failed_until_it_is():
    sim = Sim(TRUNK | LOSS | {"rate": "65%"})
    tester = start(sim)
    rounds(tester, 4)
    assert {tuple(named(verdict)) for verdict in rounds(tester, 8)} == {("p0-t0-1--p0-t1-2 lossy",)}
    sim.injector.add_all([Fault.from_values(TRUNK | {"action": "blackhole"})])
    assert named(rounds(tester, 1)[-1]) == ["p0-t0-1--p0-t1-2 failed"]


def test_a_lossy_switch_is_not_taken_for_one_of_its_links():
    seen = {name for v in rounds(start(Sim({"switch": "p1-t1-0"} | LOSS)), 6) for name in named(v)}
    assert seen == {"p1-t1-0 lossy"}


def test_a_cut_that_ends_in_mid_round_is_not_called_lossy():
    sim = Sim()
    tester, outage = start(sim), 5 * sim.timing.survey_gap
    cut = TRUNK | {"action": "down", "for": f"{outage * 1e9:.0f}ns"}
    sim.injector.add_all([Fault.from_values(cut)])
    doubt, retest = tester.round()
    assert (named(doubt), doubt.health.unchecked) == ([], ["p0-t0-1--p0-t1-2"])
    assert "Some probes were lost" in prober_panel(doubt)
    assert retest.health.ok
    assert "healthy" not in prober_panel(retest)


def test_links_that_a_silent_host_would_probe_are_not_healthy():
    sim = Sim()

    def ask(host, *arguments, **options):
        if host == "h2":
            raise Unreachable("gone")
        return sim.network.request(host, *arguments, **options)

    panel = prober_panel(rounds(start(sim, ask), 4)[-1])
    assert "silent" in panel and "healthy" not in panel and "20 of 20" not in panel
