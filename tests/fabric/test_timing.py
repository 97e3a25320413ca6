"""Timing is for each peer and thresholds for each port, so an odd link affects only its users."""

import pytest

from mrc_controller import build_entries
from mrc_fabric import Fabric, Switch, Timing
from mrc_fabric.timing import Depths
from tests.lab.simulated import SHAPE, run

FAR_HOST = [{"link": ["h8", "*"], "delay": "500us"}]
SLOW_HOST = [{"link": ["h8", "*"], "rate": "5G"}]


def derive(links=None, real_time=False):
    fabric = Fabric(**SHAPE, links=links)
    return fabric, Timing.of(fabric, real_time=real_time)


@pytest.mark.parametrize("real_time", [False, True])
@pytest.mark.parametrize("links", [FAR_HOST, SLOW_HOST])
def test_an_odd_host_changes_nothing_for_other_peers(links, real_time):
    fabric, timing = derive(links, real_time)
    assert timing.for_peer(fabric, 0, 3) == derive(None, real_time)[1]


def test_a_far_peer_gets_its_own_round_trip_window_and_timeout():
    fabric, usual = derive(FAR_HOST)
    far = usual.for_peer(fabric, 0, 8)
    assert far == usual.for_peer(fabric, 8, 0)
    assert far.base_rtt - usual.base_rtt == pytest.approx(2 * 499e-6)
    assert far.timeout > far.base_rtt and far.window > 25e9 / 8 * far.base_rtt


def test_a_peer_is_timed_by_its_median_path_and_never_below_the_usual_one():
    fabric, usual = derive([{"link": ["p*-t0-0", "p*-t1-*"], "delay": "11us"}])
    assert usual.for_peer(fabric, 0, 3).base_rtt - usual.base_rtt == pytest.approx(20e-6)
    assert usual.for_peer(fabric, 0, 1) == usual.for_peer(fabric, 3, 6) == usual


def test_one_long_path_lengthens_only_the_timeout():
    fabric, usual = derive([{"link": ["p0-t0-0", "p0-t1-1"], "delay": "11us"}])
    peer = usual.for_peer(fabric, 0, 3)
    assert (peer.base_rtt, peer.window) == (usual.base_rtt, usual.window)
    assert peer.timeout - usual.timeout == pytest.approx(6 * 20e-6)


def test_a_slow_port_gets_shallower_queues_that_still_hold_a_few_frames():
    fabric, timing = derive(SLOW_HOST)
    usual, slow = (
        Depths.of(fabric, timing, fabric.cables.between("p0-t0-2", host)) for host in ("h7", "h8")
    )
    assert usual == Depths.of(*derive())
    assert 3 * fabric.data_frame < slow.trim < usual.trim
    assert slow.ecn_ramp[1] < usual.ecn_ramp[1]


def test_only_the_switch_of_a_slow_port_gets_other_entries():
    def entries(links, t0):
        return build_entries(*derive(links), Switch(0, 0, t0))

    assert entries(SLOW_HOST, 0) == entries(None, 0)
    assert entries(SLOW_HOST, 2) != entries(None, 2)


@pytest.mark.parametrize("transport", ["mrc", "roce"])
def test_a_far_bystander_does_not_slow_recovery(transport):
    scenario = {
        "transport": transport,
        "traffic": [{"from": "h0", "to": "h3", "size": "1MiB"}],
        "faults": [
            {"link": ["p0-t0-0", "*-t1-*"], "action": "blackhole", "at": "50us", "for": "5us"}
        ],
    }
    near, far = (run({"links": links}, **scenario) for links in (None, FAR_HOST))
    assert near.flows[0].retransmits > 0
    assert far.seconds == pytest.approx(near.seconds, rel=0.05)
