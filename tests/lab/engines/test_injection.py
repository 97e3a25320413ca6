import math
from random import Random
from types import SimpleNamespace

import pytest

from mrc_fabric import Fabric
from mrc_lab.engines.injection import FaultInjector
from mrc_lab.engines.sim.clock import Clock
from mrc_lab.scenario.faults import Fault

FABRIC = Fabric(planes=1, t0_per_plane=1, t1_per_plane=1, hosts_per_t0=1)
LINK = {"link": ["h0", "*"]}


class Recorder:
    def __init__(self, *faults):
        self.clock, self.events = Clock(), []
        self.injector = FaultInjector(FABRIC, self, self.clock.call_after)
        self.numbers = self.injector.add_all(map(Fault.from_values, faults))
        self.clock.advance(10.5)

    def set_link(self, link, loss, carrier):
        self.events.append((self.clock.now, pytest.approx(loss), carrier))

    def set_power(self, switch, on):
        self.events.append((self.clock.now, on))


def test_overlapping_faults_combine():
    assert Recorder(
        LINK | {"action": "loss", "rate": "50%", "for": "4s"},
        LINK | {"action": "loss", "rate": "20%", "at": "1s", "for": "4s"},
        LINK | {"action": "down", "at": "2s", "for": "1s"},
    ).events == [
        (0, 0.5, True),
        (1, 0.6, True),
        (2, 1, False),
        (3, 0.6, True),
        (4, 0.2, True),
        (5, 0, True),
    ]


def test_overlapping_reboots_are_one():
    reboot = {"switch": "p0-t1-0", "action": "reboot", "for": "2s"}
    assert Recorder(reboot, reboot | {"at": "1s"}).events == [(0, False), (3, True)]


def test_a_flap_is_down_for_half_of_each_period_and_ends_up():
    recorder = Recorder(LINK | {"action": "flap", "period": "2s", "at": "1s", "for": "2.5s"})
    assert recorder.events == [(1, 1, False), (2, 0, True), (3, 1, False), (3.5, 0, True)]
    assert not recorder.injector.faults


def test_clearing_ends_a_flap():
    recorder = Recorder(LINK | {"action": "flap", "period": "2s"})
    recorder.injector.clear(*recorder.numbers)
    recorder.clock.advance(10)
    assert recorder.events[-2:] == [(10, 1, False), (10.5, 0, True)]


def test_a_link_is_touched_only_when_its_state_changes():
    faults = [LINK | {"action": "down", "at": n / 100, "for": "2s"} for n in range(100)]
    assert Recorder(*faults).events == [(0, 1, False), (2.99, 0, True)]


def test_a_link_recovers_from_any_number_of_losses():
    heavy = [LINK | {"action": "loss", "rate": "99%", "for": "1s"}] * 500
    recorder = Recorder(*heavy, LINK | {"action": "loss", "rate": "10%", "for": "2s"})
    assert recorder.events[-2:] == [(1, 0.1, True), (2, 0, True)]


def test_each_link_has_the_state_that_its_own_faults_give_it():
    fabric, random, states = FABRIC.replace(planes=2, t0_per_plane=2, t1_per_plane=2), Random(1), {}
    backend = SimpleNamespace(set_link=lambda link, *state: states.update({link: state}))
    injector = FaultInjector(fabric, backend, Clock().call_after)
    globs = "*", "p0-*", "*-t1-*", "*-t0-1", "p1-t1-0", "*-0"
    for _ in range(200):
        if len(injector.faults) > random.randrange(5):
            injector.clear(random.choice(list(injector.faults)))
        else:
            how = random.choice([{"action": "down"}, {"action": "loss", "rate": 0.5}])
            injector.add_all([Fault(switch=random.choice(globs), **how)])
        for link in fabric.topology.links():
            rates = [f.rate or 1 for f in injector.faults.values() if link in f.links(fabric)]
            loss = pytest.approx(1 - math.prod(1 - rate for rate in rates))
            assert states.get(link, (0, True)) == (loss, 1 not in rates)
