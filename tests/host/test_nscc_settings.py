"""Each of NSCC's settings, given as a fabric file gives it, changes what NSCC does."""

from random import Random

import pytest

from mrc_fabric import Fabric, InputError, Timing
from mrc_host import Feedback, Nscc

SHAPE = {"planes": 4, "t0_per_plane": 2, "t1_per_plane": 2, "hosts_per_t0": 1, "link_rate": "100G"}
OTHER_VALUES = {
    "target": "3us",
    "max_cwnd": "64KiB",
    "alpha": "1",
    "fi": "1",
    "eta": "1",
    "fi_scale": "0.05",
    "gamma": "0.2",
    "max_md_jump": "0.95",
    "qa_gate": "8",
    "qa_threshold": "10us",
    "disable_qa": "true",
    "adjust_bytes_threshold": "4KiB",
    "adjust_period_threshold": "1us",
}


def make(**settings):
    fabric = Fabric(**SHAPE, congestion=settings)
    return Nscc(fabric, Timing.of(fabric, real_time=False), fabric.plugins["congestion"].settings)


def windows(nscc):
    """Through spells of an empty network, of queues with and without marks, and of trims."""
    random, now, seen, base = Random(1), 0.0, [], nscc.timing.base_rtt
    for _ in range(150):
        delay, marked = random.choice([0, 0, 0.3, 1.5, 4]) * base, random.random() < 0.4
        pace = random.choice([5, 100, 100, 100])  # Packets a round trip.
        if random.random() < 0.2:
            nscc.on_trim(size=4096, in_flight=round(nscc.cwnd), sent_at=now - base, now=now)
        for _ in range(2 * pace):
            now += base / pace
            nscc.on_ack(Feedback(4096, base + delay, marked), in_flight=0, now=now)
            seen.append(nscc.cwnd)
    return seen


@pytest.mark.parametrize("key", Nscc.Settings.model_fields)
def test_no_setting_is_ignored(key):
    assert windows(make(**{key: OTHER_VALUES[key]})) != windows(make())


def test_the_window_keeps_under_its_limit():
    assert max(windows(make(max_cwnd="64KiB"))) == 65536


@pytest.mark.parametrize("settings", [{"target": "0"}, {"gamma": "2"}, {"alpha": "-1"}])
def test_a_senseless_value_is_refused(settings):
    with pytest.raises(InputError, match=f"congestion: {next(iter(settings))}: expected"):
        make(**settings)
