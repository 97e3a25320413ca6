"""The default compose lab, from its own commands, with a namespace in place of Docker."""

import json

from mrc_lab.engines.compose.project import DEFAULT_FABRIC
from mrc_lab.waiting import wait_for
from tests.lab.compose.stand_in import StandIn

DEADLINE = 120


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
