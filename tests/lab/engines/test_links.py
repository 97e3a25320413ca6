"""Oversubscription, and links of their own rate or length."""

import pytest

from mrc_fabric import Fabric, InputError, Timing
from tests.lab.simulated import ACROSS, SHAPE, run

WHOLE_T0 = [{"from": f"h{n}", "to": f"h{n + 3}", "size": "1MiB"} for n in range(3)]


def test_oversubscription_divides_what_leaves_a_t0():
    full = run(traffic=WHOLE_T0).figures["goodput_bps"]
    third = run({"oversubscription": "3:1"}, traffic=WHOLE_T0).figures["goodput_bps"]
    assert 0.85 * 75e9 < full < 75e9
    assert 0.85 * 25e9 < third < 25e9


@pytest.mark.parametrize("transport", ["mrc", "roce"])
@pytest.mark.parametrize("host", ["h0", "h3"])
def test_a_slow_link_to_a_host_sets_its_pace(host, transport):
    links = [{"link": ["*", host], "rate": "5G"}]
    [flow] = run({"links": links}, transport=transport, traffic=ACROSS).flows
    assert flow.intact and 3.5e9 < flow.goodput_bps < 5e9


def test_a_long_link_adds_its_delay_each_way_and_sets_off_no_timeout():
    links = [{"link": ["h0", "*"], "delay": "9us"}, {"link": ["h0", "*"], "delay": "101us"}]
    byte = [{"from": "h0", "to": "h3", "size": 1}]
    added = run({"links": links}, traffic=byte).seconds - run(traffic=byte).seconds
    assert added == pytest.approx(200e-6)
    uplink = [{"link": ["p0-t0-0", "p0-t1-1"], "delay": "100us"}]
    assert run({"links": uplink}, traffic=ACROSS).figures["retransmits"] == 0


def test_a_write_leaves_a_long_path_the_sooner_the_longer_it_is():
    uplink = [{"link": ["p0-t0-0", "p0-t1-1"], "delay": "300us"}]
    result = run({"links": uplink}, traffic=ACROSS)
    assert result.figures["retransmits"] == 0
    # It waits for its first window there, and at worst for one late packet more.
    assert result.seconds < run(traffic=ACROSS).seconds + 2.5 * 600e-6


def test_a_queue_at_a_slow_link_sets_off_no_roce_timeout():
    behind = {"from": "h1", "to": "h3", "size": "16KiB", "at": "300us"}
    links = [{"link": ["h3", "*"], "rate": "1G"}]
    assert (
        run({"links": links}, transport="roce", traffic=[*ACROSS, behind]).figures["timeouts"] == 0
    )


def test_one_long_link_lengthens_only_the_timeouts_of_the_peers_that_it_joins():
    fabric = Fabric(**SHAPE, links=[{"link": ["p0-t0-0", "p0-t1-1"], "delay": "11us"}])
    usual = Timing.of(fabric, real_time=False)
    assert usual == Timing.of(Fabric(**SHAPE), real_time=False) == usual.for_peer(fabric, 3, 6)
    assert usual.for_peer(fabric, 0, 3).timeout - usual.timeout == pytest.approx(6 * 20e-6)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"oversubscription": "half"}, "such as 2 or 3:1, found 'half'"),
        ({"oversubscription": "1:0"}, "such as 2 or 3:1"),
        ({"oversubscription": 1000, "link_rate": "1Mb/s"}, "oversubscription: for the uplinks"),
        ({"links": [{"link": ["h0", "h1"], "rate": "1G"}]}, "no link joins 'h0' and 'h1'"),
        ({"links": [{"link": ["h0", "*"]}]}, "expected a rate, a delay or both"),
        ({"links": [{"link": ["*", "*"], "rate": "100G"}]}, "cannot be faster than link_rate"),
        ({"links": [{"link": "h0", "rate": "1G"}]}, "the link's two ends"),
        ({"routing": "ecmp", "trimming": {"opt_out": [{"to": "h1"}]}}, "packets have none"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        Fabric.from_values(SHAPE | keys)
