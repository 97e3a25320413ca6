"""BMv2's queues, on a made-up clock."""

import math
from random import Random

import pytest

from mrc_bmv2.embedded.scheduler import RateScheduler


class Echo:
    """A datapath whose egress sends what it was told about the packet's wait."""

    def egress(self, name, port, enqueued_at, depth_in, depth_out, now):
        if name == "again":
            return None, [(port, 0, "returned")]
        return (name, enqueued_at, depth_in, depth_out, now), ()


@pytest.fixture
def scheduler():
    return RateScheduler(priorities=4)


def offer(scheduler, names, now=0.0, port=1, priority=0):
    scheduler.enqueue(Echo(), [(port, priority, name) for name in names], now)


def drain(scheduler):
    sent = []
    while scheduler.next_departure < math.inf:
        scheduler.send_due(scheduler.next_departure, lambda _, report: sent.append(report))
    return sent


def departures(scheduler):
    return [(name, now) for name, *_, now in drain(scheduler)]


def test_an_idle_queue_sends_at_once_and_then_at_its_rate(scheduler):
    scheduler.set_egress_priority_queue_rate(1, 0, 4)
    offer(scheduler, "abc", now=1)
    assert departures(scheduler) == [("a", 1), ("b", 1.25), ("c", 1.5)]


def test_idle_time_earns_no_burst(scheduler):
    scheduler.set_egress_priority_queue_rate(1, 0, 4)
    offer(scheduler, "a")
    drain(scheduler)
    offer(scheduler, "bc", now=100)
    assert departures(scheduler) == [("b", 100), ("c", 100.25)]


def test_each_port_and_priority_has_its_own_rate(scheduler):
    scheduler.set_egress_priority_queue_rate(1, 0, 1)
    offer(scheduler, "ab")
    offer(scheduler, "cd", priority=1)
    offer(scheduler, "ef", port=2)
    assert dict(departures(scheduler)) == {"a": 0, "b": 1, "c": 0, "d": 0, "e": 0, "f": 0}


def test_of_the_packets_that_are_due_the_highest_priority_goes_first(scheduler):
    for priority, names in enumerate(["ab", "cd", "ef"]):
        offer(scheduler, names, priority=priority)
    assert "".join(name for name, _ in departures(scheduler)) == "efcdab"


def test_raising_a_rate_releases_nothing(scheduler):
    scheduler.set_egress_priority_queue_rate(1, 0, 1)
    offer(scheduler, "ab")
    scheduler.set_egress_priority_queue_rate(1, 0, 0)
    offer(scheduler, "c")
    assert departures(scheduler) == [("a", 0), ("b", 1), ("c", 1)]


def test_a_full_queue_drops_the_newest_until_it_has_room(scheduler):
    offer(scheduler, range(70))
    assert [name for name, _ in departures(scheduler)] == list(range(64))
    scheduler.set_egress_priority_queue_depth(1, 0, 2)
    offer(scheduler, "abc")
    assert len(drain(scheduler)) == 2


def test_one_depth_for_all_reaches_used_and_unused_queues(scheduler):
    scheduler.set_egress_priority_queue_depth(1, 0, 1)
    scheduler.set_all_egress_queue_depths(100)
    offer(scheduler, range(200))
    offer(scheduler, range(200), port=2)
    assert len(drain(scheduler)) == 200


def test_a_priority_with_no_queue_is_dropped(scheduler):
    offer(scheduler, "a", priority=4)
    offer(scheduler, "b", priority=3)
    assert departures(scheduler) == [("b", 0)]


def test_egress_learns_the_depth_before_and_behind_each_packet(scheduler):
    scheduler.set_egress_priority_queue_rate(1, 0, 1)
    offer(scheduler, "abc", now=5)
    assert drain(scheduler) == [("a", 5, 0, 2, 5), ("b", 5, 1, 1, 6), ("c", 5, 2, 0, 7)]


def test_what_egress_hands_back_waits_its_turn(scheduler):
    scheduler.set_egress_priority_queue_rate(1, 0, 1)
    offer(scheduler, ["again", "a"])
    assert departures(scheduler) == [("a", 1), ("returned", 2)]


def test_forwarding_in_one_step_is_the_same_as_in_two():
    random, reports = Random(1), ([], [])
    quick, plain = schedulers = RateScheduler(priorities=2), RateScheduler(priorities=2)
    for scheduler in schedulers:
        scheduler.set_egress_priority_queue_rate(1, 0, 2)
        scheduler.set_egress_priority_queue_depth(1, 0, 3)
        scheduler.set_egress_priority_queue_depth(2, 1, 0)
    now = 0
    for number in range(2000):
        now += random.choice([0, 0.1, 0.5, 1])
        packets = [
            (random.randint(1, 2), random.randrange(3), number)
            for _ in range(random.choice([0, 1, 1, 1, 2]))
        ]
        quick.forward(Echo(), packets, now, lambda *sent: reports[0].append(sent))
        plain.enqueue(Echo(), packets, now)
        plain.send_due(now, lambda *sent: reports[1].append(sent))
    assert reports[0] == reports[1]
    assert {report[1] == report[4] for _, report in reports[0]} == {True, False}
