"""Stories of loss, on a made-up clock."""

from itertools import pairwise

import pytest

from mrc_host.core import wire
from mrc_host.mrc.headers import Nack, NackReason, Opcode
from tests.host.harness import FABRIC, MTU, Bench, is_reply, trimmed


def first_copy_of(link, number):
    return lambda hop: hop.is_data and link.number(hop) == number and not hop.is_resend


def copies(bench, link, number):
    return [hop for hop in bench.sent() if link.number(hop) == number]


@pytest.mark.parametrize(
    ("dscp", "reason"), [(FABRIC.dscp.trimmed, 1), (FABRIC.dscp.trimmed_lasthop, 2)]
)
def test_a_trim_brings_a_nack_and_a_resend_of_just_that_packet(bench, link, dscp, reason):
    unlucky = first_copy_of(link, 5)
    bench.fate = lambda hop: [(0, trimmed(hop.frame, dscp))] if unlucky(hop) else None
    link.write(40 * MTU).succeed()

    original, resend = copies(bench, link, 5)
    [nack] = bench.sent(Opcode.NACK)
    body = Nack.unpack(nack.packet.body)
    assert (body.nack_reason, body.nack_psn) == (reason, original.packet.psn)
    assert nack.packet.udp_length == original.packet.udp_length
    assert resend.packet.dscp == FABRIC.dscp.trimmable_retx
    assert resend.way != original.way
    assert resend.time - original.time < 1.5 * bench.rtt
    assert (link.stats.retransmits, link.stats.trims, link.stats.timeouts) == (1, 1, 0)


@pytest.mark.parametrize("reason", list(NackReason))
def test_every_nack_reason_is_handled(bench, link, reason):
    bench.drop(first_copy_of(link, 0))
    transfer = link.write(MTU)
    [hop] = bench.sent()
    nack = Nack(reason, hop.packet.entropy, 0, 0, hop.packet.psn).pack()
    frame = bench.path(hop.way, 1, 0).framer.frame(48, Opcode.NACK, link.near.qpn, 0, nack)
    bench.deliver(0, hop.plane, frame)
    if reason == NackReason.UNEXP_EVENT:
        assert "unexpected event" in transfer.finish().error
    else:
        assert transfer.succeed().seconds < 1.5 * bench.rtt


def test_a_hole_is_filled_without_a_timeout(bench, link):
    bench.drop(first_copy_of(link, 5))
    link.write(200 * MTU).succeed()
    original, resend = copies(bench, link, 5)
    assert 2 * bench.rtt < resend.time - original.time < 3.5 * bench.rtt
    assert (link.stats.retransmits, link.stats.timeouts) == (1, 0)


def test_a_packet_is_inferred_lost_only_once(bench, link):
    bench.drop(lambda hop: hop in copies(bench, link, 5)[:2])
    link.write(300 * MTU).succeed()
    _, second, third = copies(bench, link, 5)
    assert third.time - second.time >= 4 * bench.rtt  # The timeout of an overtaken packet.
    assert link.stats.timeouts == 1


def test_a_lost_tail_is_found_by_a_probe(bench, link):
    bench.drop(first_copy_of(link, 9))
    link.write(10 * MTU).succeed()
    original, resend = copies(bench, link, 9)
    assert original.time < bench.sent(Opcode.PROBE)[0].time < resend.time
    assert resend.time - original.time < 3.5 * bench.rtt
    assert (link.stats.retransmits, link.stats.timeouts) == (1, 0)


def test_lost_sacks_resend_nothing(bench, link):
    bench.drop(lambda hop: hop.packet.opcode == Opcode.SACK and bench.random.random() < 0.3)
    link.write(300 * MTU).succeed()
    assert link.stats.retransmits == 0


def test_only_a_transport_ack_completes_a_write(bench, link):
    bench.drop(lambda hop: hop in bench.sent(Opcode.ACK)[:1])
    seconds = link.write(3 * MTU, immediate=1).succeed().seconds
    lost, second = bench.sent(Opcode.ACK)
    assert lost.time + 2 * bench.rtt < second.time < seconds
    assert bench.sent()[-1].packet.flags == wire.ACK_REQUEST | wire.RETRANSMISSION
    assert len(bench.completions[1]) == 1


def test_retries_are_linear_then_exponential_then_the_qp_fails():
    bench = Bench(FABRIC.replace(congestion="nscc-published"))  # It adds no waits of its own.
    bench.drop(lambda hop: True)
    transfer = bench.connect().write(MTU)
    assert "retries ran out" in transfer.finish().error
    times = [hop.time for hop in bench.sent()]
    gaps = [(b - a) / bench.timing.timeout for a, b in pairwise(times)]
    assert gaps[:12] == pytest.approx([1] * 8 + [2, 4, 8, 16])
    assert 10 <= bench.now < 11.5


def test_a_trim_nack_proves_the_path_and_the_peer_alive(bench, link):
    def fate(hop):
        return [(0, trimmed(hop.frame))] if hop.is_data and hop.time < 300 * bench.rtt else None

    bench.fate = fate
    link.write(20 * MTU).succeed()
    assert link.stats.timeouts == 0
    assert not bench.sent(Opcode.PROBE, since=10 * bench.rtt)[4:]
    assert all(ev.usable and not ev.lost for ev in link.sender.peers[1].evs)


def test_a_sender_of_seldom_packets_is_not_probed_back(bench, link):
    for _ in range(100):
        link.write(MTU).succeed()
        bench.run_for(3)
    assert not bench.sent(Opcode.ENDPOINT_REQUEST)


def test_a_failed_qp_flushes_its_work_and_frees_the_window(bench, link):
    bench.drop(is_reply)
    first, second = link.write(MTU), link.write(MTU)
    assert second.finish().error == f"flushed, because the QP failed: {first.completion.error}"
    assert "flushed" in link.write(1).finish().error
    assert link.sender.peers[1].gate.in_flight == 0
    bench.drop(lambda hop: False)
    bench.connect().write(50 * MTU).succeed()


def test_the_error_says_when_no_port_has_carrier(bench, link):
    for plane in range(2):
        bench.set_carrier(0, plane, False)
    assert "no port here has carrier" in link.write(MTU).finish().error


def test_a_write_outlasts_a_total_outage(bench, link):
    bench.drop(lambda hop: 2 * bench.rtt < hop.time < 3)
    assert link.write(100 * MTU).succeed().seconds < 4.5


def test_a_round_trip_beyond_the_first_timeout_is_learnt(bench, link):
    bench.fate = lambda hop: [(4 * bench.rtt, hop.frame)]
    link.write(300 * MTU).succeed()
    assert link.stats.retransmits < 30
