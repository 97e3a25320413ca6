"""A QP's options and state, where the PTF cases' real clock is too slow or too coarse."""

import struct
from itertools import pairwise

import pytest

from mrc_fabric import InputError
from mrc_host import Nscc, QpOptions, QpState
from mrc_host.core.infiniband import Ack
from mrc_host.core.wire import TIMESTAMPED
from mrc_host.mrc.headers import Opcode, Sack
from tests.host.harness import FABRIC, MTU, Bench, trimmed

TIMEOUT = 1.024e-6 * 2**10


def test_the_timeout_is_the_qps_own_and_doubles_after_the_linear_retries():
    bench = Bench(FABRIC.replace(congestion="nscc-published"))  # It adds no waits of its own.
    link = bench.connect(near=QpOptions(ack_timeout=10, linear_retries=2, exponential_retries=3))
    bench.drop(lambda hop: True)
    assert "after 5 of them" in link.write(MTU).finish().error
    times = [*(hop.time for hop in bench.sent()), bench.now]
    assert [(b - a) / TIMEOUT for a, b in pairwise(times)] == pytest.approx([1, 1, 1, 2, 4, 8])


def test_25_exponential_retries_outlast_any_outage(bench):
    bench.drop(lambda hop: hop.time < 1000)
    link = bench.connect(near=QpOptions(exponential_retries=25))
    assert link.write(MTU).succeed().seconds > 1000


def test_nacks_count_as_retries(bench):
    bench.fate = lambda hop: [(0, trimmed(hop.frame))] if hop.is_data else None
    link = bench.connect(near=QpOptions(linear_retries=1, exponential_retries=2))
    assert "every packet was trimmed" in link.write(MTU).finish().error
    assert len(bench.sent()) == 4


def test_a_state_goes_from_init_to_rts_to_error_and_both_halves_fail_together(bench, link):
    assert link.sender.state(link.sender.create_qp().qpn) == QpState("INIT")
    assert link.sender.state(link.near.qpn) == QpState("RTS")
    error = link.write(1, key_error=1).finish().error
    assert link.sender.state(link.near.qpn) == QpState("ERROR", error)
    assert "the peer wrote with a wrong key" in link.receiver.state(link.far.qpn).error
    link.receiver.write(link.far.qpn, memoryview(b""), 0, 0, bench.now)
    assert link.receiver.completions.pop().error.startswith("flushed")


def test_a_peer_learns_at_once_that_a_qp_has_failed(bench):
    link = bench.connect(far=QpOptions(linear_retries=0, exponential_retries=0))
    bench.drop(lambda hop: True)
    link.receiver.write(link.far.qpn, memoryview(b""), 0, 0, bench.now)
    bench.poll(1)
    bench.run_until(lambda: link.receiver.state(link.far.qpn).error)
    bench.drop(lambda hop: False)
    transfer = link.write(MTU)
    assert "its QP has failed" in transfer.finish().error
    assert transfer.completion.seconds < 2 * bench.rtt and not any(transfer.received)


def test_a_lost_nak_is_sent_again(bench, link):
    bench.drop(lambda hop: hop in bench.sent(Opcode.ACK)[:2])
    before, refused = link.write(MTU), link.write(1, key_error=1)
    assert "wrong key" in refused.finish().error
    before.succeed()


def test_a_nak_out_of_order_does_not_complete_a_write_that_has_not_arrived(bench, link):
    bench.drop(lambda hop: True)
    before, refused = link.write(MTU), link.write(1)
    bench.run_for(1)
    framer, psn = bench.path((0, 0), 1, 0).framer, link.near.first_psn + 1
    bench.deliver(0, 0, framer.frame(48, Opcode.ACK, link.near.qpn, psn, Ack(0x62, 0).pack()))
    assert before.completion is None
    bench.drop(lambda hop: False)
    assert "wrong key" in refused.finish().error
    before.succeed()


@pytest.mark.parametrize("reports", [True, False])
def test_service_time_is_taken_off_the_round_trip_only_if_the_peer_reports_it(bench, reports):
    samples = []

    class Listening(Nscc):
        def on_ack(self, feedback, **_):
            samples.append(feedback.rtt)

    bench.hosts[0]._congestion = bench.hosts[0]._congestion._replace(cls=Listening)
    link = bench.connect(far=QpOptions(service_time=reports))
    bench.drop(lambda hop: True)
    link.write(MTU)
    bench.run_for(1)
    [hop] = bench.sent()
    sack = Sack(0, False, 0, hop.packet.entropy, 0, 0, hop.packet.psn, 0, 0, tx_timestamp=100)
    framer = bench.path(hop.way, 1, 0).framer
    bench.deliver(0, hop.plane, framer.frame(48, Opcode.SACK, link.near.qpn, 0, sack.pack()))
    assert samples == [pytest.approx(bench.rtt - reports * 100 * 128e-9, rel=0.05)]


def test_a_reflected_timestamp_includes_the_service_time(bench, link):
    region = link.receiver.memory.register(memoryview(bytearray(4)))
    headers = struct.pack(">HHHHQII", 0, 1, 65500, 1, region.address, region.key, 4)
    frame = bench.path((0, 0)).framer.frame(
        26, Opcode.WRITE_ONLY, link.far.qpn, link.near.first_psn, headers, b"data", TIMESTAMPED
    )
    bench.deliver(1, 0, frame)
    bench.run_for(1)
    [sack] = bench.sent(Opcode.SACK)
    assert Sack.unpack(sack.packet.body).tx_timestamp == 65500 + int(sack.time / 128e-9) - 2**16


def test_receives_are_used_in_order_and_flushed_when_the_qp_ends(bench):
    link = bench.connect(far=QpOptions(posted_receives=True))
    posted = [link.receiver.post_receive(link.far.qpn) for _ in range(3)]
    link.write(MTU, immediate=1)
    link.write(MTU)
    link.write(MTU, immediate=2).succeed()
    link.receiver.destroy_qp(link.far.qpn, bench.now)
    bench.poll(1)
    assert [(c.work_id, c.immediate, bool(c.error)) for c in bench.completions[1]] == [
        (posted[0], 1, False),
        (posted[1], 2, False),
        (posted[2], None, True),
    ]


def test_hosts_follow_the_switches_when_trimming_is_turned_on():
    bench = Bench(FABRIC.replace(trimming={"enabled": False}))
    link = bench.connect()
    link.write(MTU).succeed()
    link.sender.set_trimming([], True)
    link.write(MTU).succeed()
    assert [hop.packet.dscp for hop in bench.sent()] == [FABRIC.dscp.no_trim, FABRIC.dscp.trimmable]


@pytest.mark.parametrize(
    "wrong",
    [{"ack_timeout": 0.5}, {"linear_retries": 8}, {"mpr": 0}, {"trim_nack": "no"}],
    ids=str,
)
def test_a_senseless_option_is_refused_by_name(wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))} must be"):
        QpOptions(**wrong)


def test_what_a_qp_cannot_do_is_refused(link):
    with pytest.raises(InputError, match="without posted_receives"):
        link.receiver.post_receive(link.far.qpn)
    with pytest.raises(InputError, match="one of NO_BITMAP"):
        link.receiver.nack_next(link.far.qpn, "TRIMMED", 1)
    with pytest.raises(InputError, match="takes no options"):
        Bench(FABRIC.replace(transport="roce")).connect(near=QpOptions(ack_timeout=10))
