"""How EVs are skipped, retired, probed, restored and denied."""

from itertools import pairwise

import pytest

from mrc_host.mrc.ev import State
from mrc_host.mrc.headers import EndpointOp, EndpointRequest, Opcode
from tests.host.harness import FABRIC, MTU, Bench, marked, trimmed

WAY = 1, 2
LONG = 100_000 * 16
UNWEIGHTED = FABRIC.replace(load_balancer={"weighted": False})


def uses(bench, way, since):
    return [hop for hop in bench.sent(since=since) if hop.way == way]


@pytest.mark.parametrize(
    ("change", "state"),
    [
        (marked, State.SKIP),
        (trimmed, State.SKIP),
        (lambda frame: trimmed(frame, FABRIC.dscp.trimmed_lasthop), State.GOOD),
    ],
    ids=["marked", "trimmed", "trimmed at the last hop"],
)
def test_congestion_costs_a_path_one_turn_unless_it_is_at_the_last_hop(change, state):
    bench = Bench(UNWEIGHTED)
    link = bench.connect()
    bench.fate = lambda hop: [(0, change(hop.frame))] if hop in uses(bench, WAY, 0)[:1] else None
    link.write(200 * MTU)
    path = bench.path(WAY)
    bench.run_until(lambda: path.marked or path.trimmed)
    assert path.state is state
    bench.run_for(4)
    in_plane = [hop.way for hop in bench.sent() if hop.plane == WAY[0]]
    gaps = [b - a for a, b in pairwise(n for n, way in enumerate(in_plane) if way == WAY)]
    assert [gap for gap in gaps if gap != 4] == ([7] if state is State.SKIP else [])
    assert path.state is State.GOOD


@pytest.mark.parametrize("sign", ["marks", "delay"])
def test_traffic_leaves_a_congested_path_and_comes_back(bench, link, sign):
    def share(since):
        return len(uses(bench, WAY, since * bench.rtt)) / len(bench.sent(since=since * bench.rtt))

    def fate(hop):
        if hop.is_data and hop.way == WAY:
            return [(0, marked(hop.frame)) if sign == "marks" else (1.5 * bench.rtt, hop.frame)]
        return None

    bench.fate = fate
    link.write(2 * LONG)
    bench.run_for(100)
    assert 0 < share(60) < 0.5 / 8
    assert link.stats.retransmits == 0
    bench.fate = lambda hop: None
    bench.run_for(120)
    assert share(210) == pytest.approx(1 / 8, rel=0.1)


def test_a_dead_path_is_retired_probed_and_restored(bench, link):
    bench.drop(lambda hop: hop.way == WAY)
    link.write(LONG)
    bench.run_for(20)
    assert bench.path(WAY).state is State.ASSUMED_BAD
    assert not uses(bench, WAY, 5 * bench.rtt)
    probes = bench.sent(Opcode.PROBE, since=10 * bench.rtt)
    assert {hop.way for hop in probes} == {WAY}
    assert 8 <= len(probes) <= 10

    bench.drop(lambda hop: False)
    bench.run_for(5)
    assert uses(bench, WAY, 20 * bench.rtt)
    assert link.stats.timeouts == 0


def test_a_packet_that_was_only_late_clears_its_path(bench, link):
    def fate(hop):
        if hop.packet.opcode == Opcode.PROBE or hop.is_resend:
            return []
        late = [(4 * bench.rtt, marked(hop.frame))]  # As from a long queue; so it draws a SACK.
        return late if hop in uses(bench, WAY, 0)[:1] else None

    bench.fate = fate
    link.write(LONG)
    bench.run_for(4.5)
    assert bench.path(WAY).retired
    bench.run_for(1.5)
    assert bench.path(WAY).usable


def test_a_path_is_restored_while_the_qp_is_idle(bench, link):
    bench.drop(lambda hop: hop.way == WAY)
    link.write(100 * MTU).succeed()
    bench.run_for(1000)
    assert bench.path(WAY).retired
    assert len(bench.sent(Opcode.ENDPOINT_REQUEST, since=500 * bench.rtt)) < 6
    bench.drop(lambda hop: False)
    bench.run_until(lambda: bench.path(WAY).usable)


def test_a_spare_of_the_same_plane_takes_over():
    bench = Bench(FABRIC.model_copy(update={"planes": 16, "t1_per_plane": 40}))
    link = bench.connect()
    paths = link.sender.peers[1].evs
    before = set(filter(paths.is_active, paths))
    victim = next(path for path in paths if path in before and path.route.plane == 3)
    bench.drop(lambda hop: hop.packet.entropy == victim.route.ev)
    link.write(1500 * MTU).succeed()
    after = set(filter(paths.is_active, paths))
    assert (len(before), before - after) == (256, {victim})
    [spare] = after - before
    assert spare.route.plane == 3
    assert spare.sent


def test_every_active_ev_is_used_within_a_few_round_trips():
    bench = Bench(FABRIC.model_copy(update={"t1_per_plane": 300}))
    link = bench.connect()
    link.write(LONG)
    bench.run_for(6)
    paths = link.sender.peers[1].evs
    assert link.stats.paths_used == sum(map(paths.is_active, paths)) > 50


def test_random_loss_leaves_a_floor_of_evs_in_each_plane():
    bench = Bench(FABRIC.model_copy(update={"link_rate": 10e9, "t1_per_plane": 8}))
    link = bench.connect()
    probes = Opcode.PROBE, Opcode.ENDPOINT_REQUEST  # So that nothing retired comes back.
    bench.drop(
        lambda hop: hop.packet.opcode in probes or (hop.is_data and bench.random.random() < 0.02)
    )
    link.write(LONG)
    bench.run_for(60)
    paths = link.sender.peers[1].evs
    assert [path.route.plane for path in paths if path.usable] == [0, 0, 1, 1]


def test_a_silent_plane_is_left_without_trying_every_ev():
    bench = Bench(FABRIC.model_copy(update={"t1_per_plane": 300}))
    bench.drop(lambda hop: hop.plane == 1)
    bench.connect().write(LONG)
    bench.run_for(30)
    assert {hop.plane for hop in bench.sent(since=6 * bench.rtt)} == {0}
    bench.drop(lambda hop: False)
    bench.run_for(8)
    assert {hop.plane for hop in bench.sent(since=30 * bench.rtt)} == {0, 1}


def test_with_no_good_path_left_one_answer_restores_a_path(bench, link):
    bench.drop(lambda hop: True)
    link.write(LONG)
    bench.run_until(lambda: not any(path.usable for path in link.sender.peers[1].evs))
    bench.drop(lambda hop: hop.way != WAY or hop.is_data)
    bench.run_until(lambda: bench.path(WAY).usable)
    assert len(bench.sent(Opcode.SACK)) == 1


def flap(bench):
    def is_down(time):
        return time < 200 * bench.rtt and time / bench.rtt % 20 < 10

    link = bench.connect()
    bench.drop(lambda hop: hop.way == WAY and is_down(hop.time))
    link.write(LONG)
    bench.run_for(200)
    return link


def test_weights_lose_no_more_to_a_flapping_link_than_damping_alone():
    assert flap(Bench()).stats.retransmits <= flap(Bench(UNWEIGHTED)).stats.retransmits


def test_the_only_path_is_used_whenever_it_is_up():
    bench = Bench(FABRIC.replace(planes=1, t1_per_plane=1))
    bench.drop(lambda hop: hop.time / bench.rtt % 40 < 20)
    bench.connect().write(LONG)
    bench.run_for(400)
    times = [hop.time / bench.rtt for hop in bench.sent()]
    for period in range(10):
        assert sum(20 < time - 40 * period < 40 for time in times) > 40


def test_a_flapping_link_needs_ever_more_good_probes():
    flap(bench := Bench(UNWEIGHTED))
    assert uses(bench, WAY, 10 * bench.rtt)
    assert not uses(bench, WAY, 80 * bench.rtt)
    bench.run_for(45)
    assert not bench.path(WAY).usable
    bench.run_for(30)
    assert bench.path(WAY).usable


@pytest.mark.parametrize(
    "dead", [lambda hop: hop.way[1] < 2, lambda hop: hop.plane == 0], ids=["T1s", "a plane"]
)
def test_a_dead_return_path_retires_no_forward_one(bench, link, dead):
    link.write(LONG)
    bench.run_for(3)
    bench.drop(lambda hop: hop.source == 1 and dead(hop))
    bench.run_for(40)
    assert not any(map(dead, bench.sent(Opcode.SACK, since=15 * bench.rtt)))
    assert link.stats.retransmits == 0
    assert len({hop.way for hop in bench.sent(since=40 * bench.rtt)}) == 8


def test_replies_use_one_ev_a_plane_and_one_probe_a_round_trip(bench, link):
    link.write(LONG)
    bench.run_for(25)
    assert len({hop.way for hop in bench.sent(Opcode.SACK, since=5 * bench.rtt)}) <= 2
    assert 15 <= len(bench.sent(Opcode.ENDPOINT_REQUEST, since=5 * bench.rtt)) <= 20


def announcements(bench):
    requests = (EndpointRequest.unpack(h.packet.body) for h in bench.sent(Opcode.ENDPOINT_REQUEST))
    return [r.port_status_mask for r in requests if r.op == EndpointOp.PORT_STATUS]


@pytest.mark.parametrize(("host", "delay"), [(0, 1e-6), (1, 0.5)], ids=["sender", "receiver"])
def test_a_port_is_left_at_once_and_announced_and_so_is_its_return(bench, link, host, delay):
    transfer = link.write(600 * MTU)
    bench.run_for(5)
    bench.set_carrier(host, 0, False)
    bench.run_for(20)
    assert {hop.plane for hop in bench.sent(since=(5 + delay) * bench.rtt)} == {1}
    bench.set_carrier(host, 0, True)
    bench.run_for(4)
    assert {hop.plane for hop in bench.sent(since=25 * bench.rtt)} == {0, 1}
    transfer.succeed()
    assert announcements(bench) == [0b10, 0b11]
    assert link.stats.timeouts == 0


def test_a_lost_announcement_is_repeated(bench, link):
    bench.drop(lambda hop: hop.time < 3 * bench.rtt)
    bench.set_carrier(1, 0, False)
    bench.run_for(100)
    assert announcements(bench) == [0b10] * 3
    assert link.sender.peers[1].their_ports == 0b10


def test_a_port_comes_back_even_if_all_news_of_that_is_lost(bench, link):
    bench.set_carrier(1, 0, False)
    bench.run_for(2)
    bench.drop(lambda hop: hop.packet.opcode == Opcode.ENDPOINT_REQUEST)
    bench.set_carrier(1, 0, True)
    link.write(300 * MTU).succeed()
    assert link.stats.packets_by_plane[0] > 100


def test_a_new_peer_is_told_of_a_port_that_is_down(bench):
    bench.set_carrier(1, 0, False)
    link = bench.connect()
    bench.poll(1)
    bench.run_for(1)
    link.write(20 * MTU).succeed()
    assert link.stats.packets_by_plane == [0, 20]


def test_a_denied_link_drains_without_loss_and_comes_back(bench, link):
    def deny(links):
        for host in range(2):
            bench.hosts[host].deny("repair", links, bench.now)
            bench.poll(host)

    transfer = link.write(600 * MTU)
    bench.run_for(5)
    deny([f"p1-t0-0--p1-t1-{n}" for n in range(3)])
    assert bench.path(WAY).state is State.DENIED
    assert link.sender.operations(lambda: bench.now)["denylist"]()["draining"]
    bench.run_until(lambda: not link.sender.operations(lambda: bench.now)["denylist"]()["draining"])
    bench.run_for(20)
    ways = {hop.way for hop in bench.hops if hop.time > 5 * bench.rtt}
    assert {t1 for plane, t1 in ways if plane == 1} == {3}
    deny([])
    allowed_at = bench.now
    transfer.succeed()
    assert uses(bench, WAY, allowed_at)
    assert link.stats.retransmits == 0


def test_a_write_with_every_path_denied_fails_and_says_so(bench, link):
    link.sender.deny("all", ["h0--p0-t0-0", "h0--p1-t0-0"], 0)
    assert "denylist" in link.write(MTU).finish().error
    assert not bench.hops
