"""The transport's timers, and the virtual clock that its tests and the simulator run on."""

import math
from functools import partial
from random import Random

from mrc_host.core.timers import Timer, TimerQueue
from mrc_lab.engines.sim.clock import Clock


def test_timers_expire_once_at_the_earliest_time_asked():
    random, timers, expired = Random(1), TimerQueue(), []
    each = [Timer(timers, lambda now, n=n: expired.append(n)) for n in range(8)]
    model = [math.inf] * len(each)
    for now in range(3000):
        n = random.randrange(len(each))
        if random.random() < 0.3:
            each[n].cancel()
            model[n] = math.inf
        else:
            each[n].arm(time := now + random.randrange(20))
            model[n] = min(model[n], time)
        assert timers.next_at == min(model)
        expired.clear()
        timers.expire(now)
        assert sorted(expired) == [n for n, time in enumerate(model) if time <= now]
        model = [math.inf if time <= now else time for time in model]


def test_a_timer_that_arms_itself_for_now_waits_for_the_next_call():
    timers, expired = TimerQueue(), []
    timer = Timer(timers, lambda now: (expired.append(now), timer.arm(now)))
    timer.arm(1)
    timers.expire(1)
    assert (expired, timers.next_at) == ([1], 1)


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
