"""The default compose lab, from its own commands, with a namespace in place of Docker."""

import json

from mrc_lab import Simulation
from mrc_lab.engines.compose.project import DEFAULT_FABRIC
from mrc_lab.ops.demo import spray
from mrc_lab.waiting import wait_for
from tests.lab.compose.stand_in import StandIn

DEADLINE = 120
CPU_SECONDS_A_HOP = 950e-6  # On BMv2 as p4lang's image builds it, on a busy machine.


def test_the_default_lab_leaves_p4langs_bmv2_a_core_to_spare():
    simulation = Simulation(DEFAULT_FABRIC)
    result = simulation.run(spray(DEFAULT_FABRIC))
    hops = sum(one["totals"]["sent"] for one in simulation.counters().switches.values())
    assert result.flows[0].goodput_bps > 0.9 * DEFAULT_FABRIC.planes * DEFAULT_FABRIC.link_rate
    assert 0 < hops / result.seconds * CPU_SECONDS_A_HOP < 1


def test_a_new_lab_is_quiet_and_then_carries_the_demo(engine, tmp_path):
    topology = DEFAULT_FABRIC.topology
    with StandIn(DEFAULT_FABRIC, engine, tmp_path) as project:
        # Compose starts containers in any order, and this is the worst for the probes.
        project.start(*(node.name for node in (*topology.hosts, *topology.switches)))
        lab = project.attach()
        assert wait_for(lambda: list(lab.problems()) == ["controller"], DEADLINE), lab.problems()
        assert not wait_for(lambda: lab.health(recent=True).probes, 2.5 * lab.timing.probe_period)

        project.start("controller")
        assert wait_for(lambda: not lab.problems(), DEADLINE), lab.problems()
        assert wait_for(lambda: lab.health(recent=True).ok, DEADLINE)
        assert not any(any(one["drops"].values()) for one in lab.counters().switches.values())

        demo = json.loads(project.run("demo", "--json"))
        assert demo["ok"] and demo["engine"] == engine
        assert demo["incast_and_cut"]["switches"]["trimmed"] > 0
