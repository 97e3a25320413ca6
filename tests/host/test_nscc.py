"""NSCC's rules, one at a time."""

import pytest

from mrc_fabric import Fabric, Timing
from mrc_host.congestion.interface import Feedback
from mrc_host.congestion.nscc import Nscc

FABRIC = Fabric(planes=4, t0_per_plane=2, t1_per_plane=2, hosts_per_t0=1, link_rate="100Gb/s")
PACKET = FABRIC.data_frame


class Sender:
    """Starts from half its largest window."""

    def __init__(self, fabric=FABRIC, real_time=False):
        self.timing = Timing.of(fabric, real_time=real_time)
        self.nscc = Nscc(fabric, self.timing, Nscc.Settings())
        self.nscc.cwnd /= 2
        self.now = 0.0

    def round_trip(self, delay, **signals):
        """Acknowledges one window, delayed by so many targets. Returns the window's growth."""
        before = self.nscc.cwnd
        rtt = self.timing.base_rtt + delay * self.nscc.target
        packets = round(before / PACKET)
        for _ in range(packets):
            self.now += rtt / packets
            feedback = Feedback(PACKET, rtt, **signals)
            self.nscc.on_ack(feedback, in_flight=round(self.nscc.cwnd) - PACKET, now=self.now)
        return self.nscc.cwnd / before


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
def test_lasting_delay_cuts_the_window_down_to_one_packet(marked):
    sender = Sender()
    growths = [sender.round_trip(3, marked=marked) for _ in range(12)]
    assert growths[1] < 0.6
    assert PACKET <= sender.nscc.cwnd < 2 * PACKET


def test_in_real_time_unmarked_delay_is_believed_only_after_a_trim():
    sender = Sender(FABRIC.model_copy(update={"link_rate": 10e6}), real_time=True)
    assert min(sender.round_trip(3) for _ in range(3)) >= 1
    sender.nscc.on_trim(size=PACKET, in_flight=0, now=sender.now)
    assert sender.round_trip(3) < 0.6


def test_a_trim_or_a_loss_takes_its_own_size_off():
    nscc = Sender().nscc
    before = nscc.cwnd
    nscc.on_trim(size=PACKET, in_flight=0, now=0)
    nscc.on_loss(size=PACKET, now=0)
    assert nscc.cwnd == before - 2 * PACKET


def test_quick_adapt_drops_to_what_was_delivered_and_ignores_the_rest_of_that_window():
    sender = Sender()
    nscc, rtt = sender.nscc, sender.timing.base_rtt
    nscc.on_trim(size=PACKET, in_flight=50 * PACKET, now=0)
    nscc.on_ack(Feedback(5 * PACKET), in_flight=50 * PACKET, now=rtt)
    for _ in range(20):
        nscc.on_trim(size=PACKET, in_flight=50 * PACKET, now=2 * rtt)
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
