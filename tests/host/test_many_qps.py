"""QPs take fair turns, and an event is no more work for there being many of them."""

import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pytest

from mrc_fabric.topology.interface import Paths
from mrc_host.mrc.endpoint import MrcEndpoint
from tests.host.harness import FABRIC, MTU, Bench

SCHEDULING = "mrc_host.mrc.endpoint", "mrc_host.core.scheduler", "mrc_host.core.timers"
HEAP_STEPS = "_settle", "_move", "is_before", "__lt__"  # A heap takes a logarithm of these.


def wide_bench(hosts):
    return Bench(FABRIC.model_copy(update={"t0_per_plane": hosts + 1}), hosts=hosts)


def lines_per_poll(work):
    """Of the code that chooses among QPs. Unlike a time, this is the same on every run."""
    counts = Counter()

    def trace(frame, event, argument):
        counts[event] += 1
        counts["polls"] += event == "call" and frame.f_code is MrcEndpoint.poll.__code__
        is_counted = frame.f_globals["__name__"] in SCHEDULING
        return trace if is_counted and frame.f_code.co_name not in HEAP_STEPS else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return counts["line"] / counts["polls"]


def work_with(qps, peers, trouble):
    bench = wide_bench(2 if peers == "one" else qps + 1)
    links = [bench.connect(0, 1 if peers == "one" else 1 + n) for n in range(qps)]
    if trouble == "a port is down":
        bench.set_carrier(0, 1, False)
    elif trouble == "the window is full":
        for link in links:
            link.receiver.set_penalty(link.far.qpn, 127)
    for link in links:
        link.write(4096 // qps * MTU)
    bench.run_for(30)
    before, goal = len(bench.hops), len(bench.hops) + 1000
    lines = lines_per_poll(lambda: bench.run_until(lambda: len(bench.hops) >= goal))
    assert sum(hop.is_data for hop in bench.hops[before:]) > 100
    return lines


@pytest.fixture(scope="module")
def plain_python():
    """Compiled code has no lines to count."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MRC_COMPILED", "0")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(int).result()
            patch.undo()
            yield pool


@pytest.mark.parametrize("trouble", ["none", "a port is down", "the window is full"])
@pytest.mark.parametrize("peers", ["one", "one each"])
def test_an_event_is_no_more_work_with_many_qps(plain_python, peers, trouble):
    many, few = (plain_python.submit(work_with, qps, peers, trouble).result() for qps in (64, 8))
    # More QPs draw more SACKs, which moves this a little. One loop over them would double it.
    assert many < 1.5 * few


@pytest.mark.parametrize("targets", [(1, 1, 1), (1, 2, 3), (1, 1, 2)])
def test_busy_qps_take_turns(targets):
    bench = wide_bench(4)
    transfers = [bench.connect(0, target).write(200 * MTU) for target in targets]
    bench.run_until(lambda: len(bench.sent()) >= 300)
    shares = Counter(hop.packet.qpn for hop in bench.sent()).values()
    assert len(shares) == 3
    assert max(shares) - min(shares) <= FABRIC.planes + 1
    for transfer in transfers:
        transfer.succeed()


def test_closing_a_qp_that_waits_for_the_window_holds_up_no_other(bench):
    links = [bench.connect() for _ in range(3)]
    links[0].receiver.set_penalty(links[0].far.qpn, 127)
    transfers = [link.write(100 * MTU) for link in links]
    bench.run_for(10)
    for link in links[:2]:
        link.sender.destroy_qp(link.near.qpn, bench.now)
    bench.poll(0)
    assert [transfer.finish().error for transfer in transfers[:2]] == ["the QP was closed"] * 2
    transfers[2].succeed()


def test_a_peer_makes_only_the_paths_that_it_uses(monkeypatch):
    made, route = [], Paths.route
    monkeypatch.setattr(Paths, "route", lambda *args: made.append(args) or route(*args))
    bench = wide_bench(2)
    bench.connect()
    assert not made
    assert len(list(bench.hosts[0].peers[1].evs)) == len(made) == 8
