"""The transport's alarms, and the virtual clock that its tests and the simulator run on."""

import math
from functools import partial
from random import Random

from mrc_host.alarms import Alarm, Alarms
from mrc_lab.engines.sim.clock import Clock


def test_alarms_ring_once_at_the_earliest_time_asked():
    random, alarms, rung = Random(1), Alarms(), []
    each = [Alarm(alarms, lambda now, n=n: rung.append(n)) for n in range(8)]
    model = [math.inf] * len(each)
    for now in range(3000):
        n = random.randrange(len(each))
        if random.random() < 0.3:
            each[n].cancel()
            model[n] = math.inf
        else:
            each[n].ring_by(time := now + random.randrange(20))
            model[n] = min(model[n], time)
        assert alarms.next_at == min(model)
        rung.clear()
        alarms.ring(now)
        assert sorted(rung) == [n for n, time in enumerate(model) if time <= now]
        model = [math.inf if time <= now else time for time in model]


def test_an_alarm_that_sets_itself_for_now_waits_for_the_next_call():
    alarms, rung = Alarms(), []
    alarm = Alarm(alarms, lambda now: (rung.append(now), alarm.ring_by(now)))
    alarm.ring_by(1)
    alarms.ring(1)
    assert (rung, alarms.next_at) == ([1], 1)


def test_events_run_by_time_and_then_in_the_order_added():
    random, clock, added, ran = Random(1), Clock(), [], []

    def add(time):
        added.append(event := (time, len(added)))
        clock.call_at(time, partial(happen, event))

    def happen(event):
        ran.append((clock.now, event[1]))
        if len(added) < 2000:
            for _ in range(random.randint(1, 2)):
                add(clock.now + random.randrange(4))

    add(0)
    while clock.run(lambda: True, 7):
        pass
    assert ran == sorted(added)
    assert len(ran) >= 2000
