"""NSCC's rules, one at a time."""

import pytest

from mrc_fabric import Fabric, Timing
from mrc_host.congestion.interface import Feedback
from mrc_host.congestion.nscc import Nscc
from mrc_host.congestion.published_nscc import PublishedNscc

FABRIC = Fabric(planes=4, t0_per_plane=2, t1_per_plane=2, hosts_per_t0=1, link_rate="100Gb/s")
PACKET = FABRIC.data_frame


class Sender:
    """Starts from half its largest window."""

    def __init__(self, fabric=FABRIC, real_time=False, kind=Nscc):
        self.timing = Timing.of(fabric, real_time=real_time)
        self.nscc = kind(fabric, self.timing, Nscc.Settings())
        self.nscc.cwnd /= 2
        self.now = 0.0

    def round_trip(self, delay, **signals):
        """Acknowledges one window, delayed by so many targets. Returns the window's growth."""
        before = self.nscc.cwnd
        rtt = self.timing.base_rtt + delay * self.nscc.target
        packets = max(round(before / PACKET), 1)
        for _ in range(packets):
            self.now += rtt / packets
            feedback = Feedback(PACKET, rtt, **signals)
            self.nscc.on_ack(
                feedback, in_flight=max(round(self.nscc.cwnd) - PACKET, 0), now=self.now
            )
        return self.nscc.cwnd / before

    def trim(self, delay=0):
        """One packet of a full window is trimmed, and its NACK is so many round trips late."""
        sent_at = self.now
        self.now += (1 + delay) * self.timing.base_rtt
        in_flight = max(round(self.nscc.cwnd) - PACKET, 0)
        self.nscc.on_trim(size=PACKET, in_flight=in_flight, sent_at=sent_at, now=self.now)

    def lose(self):
        sent_at = self.now
        self.now += self.timing.timeout
        self.nscc.on_loss(size=PACKET, sent_at=sent_at, now=self.now)


def test_the_increase_is_proportional_to_the_room_below_the_target():
    much, little = Sender().round_trip(0.2) - 1, Sender().round_trip(0.8) - 1
    assert little > 0
    assert 2.5 < much / little < 4


def test_an_empty_network_is_refilled_fast_and_no_further():
    sender = Sender()
    sender.nscc.cwnd /= 8
    assert max(sender.round_trip(0) for _ in range(6)) > 1.5
    assert sender.nscc.cwnd == sender.timing.window


def test_a_mark_without_delay_is_left_to_load_balancing():
    assert 1 <= Sender().round_trip(0.5, marked=True) < 1.02


def test_delay_on_a_few_unmarked_packets_brings_the_fair_increase():
    assert Sender().round_trip(1.1) > 1.1


@pytest.mark.parametrize("marked", [True, False], ids=["marked", "at the last hop"])
def test_lasting_delay_cuts_the_window_down_to_less_than_one_packet(marked):
    sender = Sender()
    growths = [sender.round_trip(3, marked=marked) for _ in range(16)]
    assert growths[1] < 0.6
    assert sender.nscc.cwnd < PACKET / 2
    assert sender.nscc.resume_at > sender.now + sender.timing.base_rtt / 2


def test_the_published_rules_stop_at_one_packet_and_need_a_mark():
    marked, unmarked = Sender(kind=PublishedNscc), Sender(kind=PublishedNscc)
    for _ in range(300):
        marked.round_trip(3, marked=True)
    assert PACKET <= marked.nscc.cwnd < 2 * PACKET
    assert marked.nscc.resume_at == 0
    assert unmarked.round_trip(3) > 1


def test_a_window_below_one_packet_recovers_in_a_few_round_trips():
    sender = Sender()
    sender.nscc.cwnd = PACKET / 100
    for _ in range(6):
        sender.round_trip(0)
    assert sender.nscc.cwnd > PACKET
    assert sender.nscc.resume_at == 0


def test_of_two_small_windows_that_meet_one_queue_the_smaller_gains():
    small, large = Sender(), Sender()
    small.nscc.cwnd, large.nscc.cwnd = PACKET / 16, PACKET
    assert small.round_trip(1.2) > 1.1 * large.round_trip(1.2)


def test_the_longer_the_trim_queue_the_longer_a_wholly_trimmed_burst_waits():
    near, far = Sender(), Sender()
    near.trim(delay=0.5)
    far.trim(delay=2)
    assert far.nscc.resume_at == pytest.approx(4 * near.nscc.resume_at)
    assert far.nscc.cwnd < near.nscc.cwnd < PACKET


def test_a_loss_amid_short_queues_is_not_congestion():
    sender = Sender()
    sender.round_trip(0.1)
    before = sender.nscc.cwnd
    sender.nscc.on_loss(size=PACKET, sent_at=0, now=sender.now)
    assert sender.nscc.cwnd == before


def test_the_loss_of_a_tiny_packet_cuts_no_deeper_than_that_of_a_full_one():
    tiny, full = Sender().nscc, Sender().nscc
    for nscc, size in ((tiny, 140), (full, PACKET)):
        nscc.cwnd = PACKET
        nscc.on_loss(size=size, sent_at=0, now=nscc.timing.timeout)
    assert tiny.cwnd == full.cwnd < PACKET


def test_an_outage_stops_the_sender_and_its_end_gives_the_window_back():
    sender = Sender()
    sender.round_trip(0.1)
    before = sender.nscc.cwnd
    sender.lose()
    assert sender.nscc.cwnd == PACKET
    sender.round_trip(0.1)
    assert sender.nscc.cwnd >= before


def test_however_much_is_lost_a_sender_tries_again_before_it_would_give_up():
    sender = Sender(FABRIC.replace(link_rate="1Mb/s"))
    for _ in range(100):
        sender.lose()
    assert sender.timing.base_rtt < sender.nscc.resume_at - sender.now
    assert sender.nscc.resume_at - sender.now < sender.timing.give_up_after / 2


def test_in_real_time_a_quick_nack_shows_that_a_steady_round_trip_is_all_queue():
    def growth(nack_delay):
        sender = Sender(FABRIC.replace(link_rate="10Mb/s"), real_time=True)
        sender.round_trip(0)
        sender.trim(nack_delay)
        return min(sender.round_trip(0.1) for _ in range(4))

    assert growth(nack_delay=-0.95) < 1 < growth(nack_delay=0)


def test_in_real_time_unmarked_delay_is_believed_only_after_a_trim():
    sender = Sender(FABRIC.model_copy(update={"link_rate": 10e6}), real_time=True)
    assert min(sender.round_trip(3) for _ in range(3)) >= 1
    sender.trim()
    assert sender.round_trip(3) < 0.6


@pytest.mark.parametrize("kind", [Nscc, PublishedNscc])
def test_a_trim_or_a_loss_takes_its_own_size_off(kind):
    nscc = Sender(kind=kind).nscc
    before = nscc.cwnd
    nscc.on_trim(size=PACKET, in_flight=round(before), sent_at=0, now=1e-9)
    nscc.on_loss(size=PACKET, sent_at=0, now=1e-9)
    assert nscc.cwnd == before - 2 * PACKET


@pytest.mark.parametrize("kind", [Nscc, PublishedNscc])
def test_quick_adapt_drops_to_what_was_delivered_and_ignores_the_rest_of_that_window(kind):
    sender = Sender(kind=kind)
    nscc, rtt = sender.nscc, sender.timing.base_rtt
    nscc.on_trim(size=PACKET, in_flight=50 * PACKET, sent_at=-rtt, now=0)
    nscc.on_ack(Feedback(5 * PACKET), in_flight=50 * PACKET, now=rtt)
    for _ in range(20):
        nscc.on_trim(size=PACKET, in_flight=50 * PACKET, sent_at=rtt / 2, now=2 * rtt)
    assert nscc.cwnd == 5 * PACKET


def test_a_penalty_of_64_halves_the_window_until_it_is_restored():
    sender = Sender()
    assert sender.round_trip(0, penalty=64) == pytest.approx(0.5, abs=0.03)
    sender.nscc.on_ack(Feedback(0, restore=True), in_flight=0, now=sender.now)
    assert sender.nscc.cwnd == sender.timing.window / 2


def test_the_largest_window_follows_a_shorter_path_but_not_in_real_time():
    for real_time, share in [(False, 0.25), (True, 0.5)]:
        sender = Sender(real_time=real_time)
        sender.nscc.on_ack(Feedback(PACKET, sender.timing.base_rtt / 4), in_flight=0, now=0)
        assert sender.nscc.cwnd == pytest.approx(share * sender.timing.window, rel=0.02)


def test_a_fabric_a_thousand_times_slower_behaves_the_same():
    slow = FABRIC.model_copy(update={"link_rate": 100e6, "link_delay": 1e-3})
    delays = [0.5, 0.9, 2, 2, 0, 0]
    one, other = Sender(), Sender(slow)
    assert list(map(one.round_trip, delays)) == pytest.approx(list(map(other.round_trip, delays)))
