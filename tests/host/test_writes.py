"""Writes on a fabric that loses nothing: their packets, their order and their limits."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from mrc_fabric import InputError
from mrc_host.core import wire
from mrc_host.mrc.headers import Opcode, Sack, Write
from tests.host.harness import MTU, Bench


@pytest.mark.parametrize(
    ("size", "immediate", "opcodes"),
    [
        (0, None, [0xCA]),
        (1, None, [0xCA]),
        (MTU, 7, [0xCB]),
        (MTU + 1, None, [0xC6, 0xC8]),
        (3 * MTU, 7, [0xC6, 0xC7, 0xC9]),
    ],
)
def test_every_packet_says_where_it_goes(bench, link, size, immediate, opcodes):
    transfer = link.write(size, immediate=immediate)
    assert transfer.succeed().length == size
    assert [hop.packet.opcode for hop in bench.sent()] == opcodes
    for number, hop in enumerate(bench.sent()):
        write, _ = Write.unpack(hop.packet.body, hop.packet.opcode, False)
        place = transfer.region.address + number * MTU
        assert (write.va, write.r_key, write.dmalen) == (place, transfer.region.key, size)
    assert bench.sent()[-1].packet.flags & wire.ACK_REQUEST
    assert [c.immediate for c in bench.completions[1]] == ([immediate] if immediate else [])


def test_packets_are_spread_evenly_over_every_path(bench, link):
    link.write(400 * MTU).succeed()
    counts = Counter(hop.way for hop in bench.sent())
    assert len(counts) == link.stats.paths_used == 8
    assert max(counts.values()) - min(counts.values()) <= 2
    assert link.stats.retransmits == 0


def test_reordering_within_a_round_trip_resends_nothing(bench, link):
    bench.fate = lambda hop: [(bench.random.random() * bench.rtt * hop.is_data, hop.frame)]
    link.write(400 * MTU).succeed()
    assert link.stats.retransmits == 0


def test_a_sack_reports_the_gap(bench, link):
    bench.drop(lambda hop: hop.is_data and link.number(hop) == 1)
    link.write(4 * MTU)
    bench.run_until(lambda: bench.sent(Opcode.SACK))
    sack = Sack.unpack(bench.sent(Opcode.SACK)[0].packet.body)
    assert (sack.cack_psn, sack.ack_psn_offset) == (link.near.first_psn, 3)
    assert (sack.sack_offset, sack.sack_bitmap, sack.ooo_count) == (0, 0b1101, 2)
    assert sack.entropy == bench.sent()[3].packet.entropy
    assert sack.rcvd_bytes == -(-3 * (MTU + 44 + 40) // 256)


def test_immediates_complete_in_order_once_and_after_their_data(bench, link):
    def fate(hop):
        late = hop.is_data and link.number(hop) == 0
        return [(bench.rtt * late, hop.frame)] * 2

    bench.fate = fate
    transfers = [link.write(2 * MTU, immediate=n) for n in range(5)]
    bench.run_until(lambda: bench.completions[1])
    assert transfers[0].received == transfers[0].data
    transfers[-1].succeed()
    bench.run_for(5)
    assert [c.immediate for c in bench.completions[1]] == [0, 1, 2, 3, 4]
    assert [c.work_id for c in bench.completions[0]] == [t.work_id for t in transfers]


def test_no_more_immediates_are_in_flight_than_the_peer_can_hold(bench):
    link = bench.connect(limits=lambda info: replace(info, max_immediates=2))
    transfers = [link.write(1, immediate=n) for n in range(5)]
    bench.run_for(0.4)
    assert len(bench.sent()) == 2
    transfers[-1].succeed()


def test_a_sender_that_ignores_that_limit_is_refused(bench):
    link = bench.connect(limits=lambda info: replace(info, max_immediates=99))
    bench.drop(lambda hop: hop.is_data and link.number(hop) == 0 and bench.now < 50 * bench.rtt)
    transfers = [link.write(1, immediate=n) for n in range(40)]
    assert "invalid request" in transfers[-1].finish().error


def test_nothing_is_sent_beyond_the_mpr_window(bench):
    link = bench.connect(limits=lambda info: replace(info, mpr=1))
    bench.drop(lambda hop: hop.is_data and link.number(hop) == 0)
    transfer = link.write(300 * MTU)
    bench.run_for(60)
    assert max(map(link.number, bench.sent())) == 127
    bench.drop(lambda hop: False)
    transfer.succeed()


def test_psn_and_msn_wrap():
    class NearTheEnd(Random):
        def randrange(self, *bounds):
            return 2**24 - 10 if bounds == (2**24,) else super().randrange(*bounds)

    bench = Bench()
    bench.hosts[0]._random = NearTheEnd(1)
    link = bench.connect()
    queue = link.sender._connected[link.near.qpn].requestor.queue
    queue.posted = queue.immediates_posted = 2**16 - 3
    bench.drop(lambda hop: hop.is_data and hop.packet.psn in (0, 2**24 - 1) and not hop.is_resend)
    for transfer in [link.write(4 * MTU, immediate=n) for n in range(6)]:
        transfer.succeed()
    writes = [Write.unpack(h.packet.body, h.packet.opcode, False)[0] for h in bench.sent()]
    assert {write.msn for write in writes} == {65534, 65535, 0, 1, 2, 3}
    assert [c.immediate for c in bench.completions[1]] == list(range(6))
    assert link.stats.retransmits == 2


def test_qps_to_one_host_share_a_window_and_take_turns(bench):
    links = [bench.connect() for _ in range(4)]
    bench.drop(lambda hop: True)
    for link in links:
        link.write(100 * MTU)
    bench.run_for(2)
    assert len(bench.sent()) == -(-bench.timing.window // bench.fabric.data_frame)
    assert all(link.stats.packets >= 3 for link in links)


def test_the_receiver_can_slow_the_sender_and_let_it_go(bench, link):
    def packets_in(round_trips):
        before = link.stats.packets
        bench.run_for(round_trips)
        return link.stats.packets - before

    link.write(2000 * MTU)
    unhindered = packets_in(10)
    link.receiver.set_penalty(link.far.qpn, 127)
    bench.run_for(5)
    assert packets_in(10) <= 11
    link.receiver.set_penalty(link.far.qpn, 0)
    bench.run_for(1.5)
    assert packets_in(10) > 0.9 * unhindered


@pytest.mark.parametrize(
    "wrong", [{"address": "fd00::1"}, {"address": "h1"}, {"mpr": 0}, {"qpn": 2**24}]
)
def test_connecting_checks_what_the_peer_says(bench, wrong):
    with pytest.raises(InputError):
        bench.connect(limits=lambda info: replace(info, **wrong))
