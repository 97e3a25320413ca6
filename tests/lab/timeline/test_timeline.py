"""A timeline adds up to the run that it records, changes nothing in it, and stays small."""

from dataclasses import replace

import pytest
from p4.v1.p4runtime_pb2 import ReadResponse

from mrc_lab import Scenario, run_scenario
from mrc_lab.engines.realtime.counter_reader import packet_counts
from mrc_lab.engines.realtime.gauges import LabRecorder
from mrc_lab.timeline.data import MAX_INTERVALS, MAX_NAMES
from mrc_lab.timeline.recording import Sample, Track
from tests.conftest import SMALL_FABRIC

FABRIC = {"planes": 2, "t0_per_plane": 2, "t1_per_plane": 2, "hosts_per_t0": 2, "link_rate": "100G"}
INCAST = {"name": "incast", "from": ["h1", "h2", "h3"], "to": "h0", "size": "512KiB"}


def simulate(traffic, faults=(), timeline=True):
    scenario = Scenario.from_values({"fabric": FABRIC, "traffic": traffic, "faults": faults})
    return run_scenario(scenario, engine="sim", timeline=timeline)


def deepest(timeline):
    return max(map(max, timeline.queue_depth.values.values()))


def assert_adds_up(result):
    timeline = result.timeline
    for series in (timeline.goodput, timeline.plane_load):
        assert (series.times[0], series.times[-1]) == (0, result.seconds)
    assert timeline.goodput.total("incast") == pytest.approx(3 * 8 * 512 * 1024)
    assert result.switches["trimmed"] > 0
    assert timeline.congestion.total("trimmed") == pytest.approx(result.switches["trimmed"])
    assert timeline.ports[0].to == timeline.links[0].receiver == "h0"
    assert deepest(timeline) == max(port.high_water for port in timeline.ports)


def test_recording_changes_no_result():
    faults = [{"link": ["h0", "*"], "action": "loss", "rate": "2%"}]
    plain, recorded = simulate([INCAST], faults, timeline=False), simulate([INCAST], faults)
    assert plain.timeline is None
    assert replace(recorded, wall_seconds=0).to_json() == replace(plain, wall_seconds=0).to_json()


def test_a_simulated_run_adds_up():
    result = simulate([INCAST])
    assert_adds_up(result)
    planes = result.timeline.plane_load
    assert sum(map(planes.total, planes.values)) == pytest.approx(3 * 128)
    assert max(result.timeline.queue_depth.values["to hosts"]) > 10


def test_a_real_run_adds_up(engine):
    scenario = Scenario.from_values({"fabric": SMALL_FABRIC, "traffic": [INCAST]})
    result = run_scenario(scenario, engine=engine, timeline=True)
    assert_adds_up(result)
    assert len(result.timeline.goodput.times) > 2


def test_a_reboot_takes_nothing_back():
    flow = {"from": "h0", "to": "h2", "size": "4MiB"}
    reboot = {"at": "60us", "switch": "p0-t0-1", "action": "reboot", "for": "20us"}
    planes = simulate([flow], [reboot]).timeline.plane_load
    assert min(planes.values["plane 0"]) == 0
    assert 1024 <= round(sum(map(planes.total, planes.values))) < 1024 + 35  # Some come twice.


def test_a_long_run_of_many_names_stays_small():
    traffic = [
        {"name": f"n{n}", "from": "h0", "to": "h2", "size": 4096, "at": f"{n}s"} for n in range(20)
    ]
    goodput = simulate(traffic).timeline.goodput
    assert len(goodput.times) <= MAX_INTERVALS + 1
    assert len(goodput.values) == MAX_NAMES
    assert sum(map(goodput.total, goodput.values)) == pytest.approx(20 * 8 * 4096)
    assert goodput.values["n0"][0] > 0 == goodput.values["n0"][1]


def test_a_queue_that_fills_and_drains_between_readings_is_seen():
    bursts = [INCAST | {"size": size, "at": at} for size, at in (("64KiB", 0), ("24KiB", "1ms"))]
    timeline = simulate(bursts).timeline
    depths = zip(
        timeline.queue_depth.times[1:], timeline.queue_depth.values["to hosts"], strict=True
    )
    second = max(depth for until, depth in depths if until > 1e-3)
    assert 1 < second < deepest(timeline) == timeline.ports[0].high_water


@pytest.mark.parametrize(
    ("at", "faults"),
    [("2s", []), (0, [{"at": "60us", "link": ["h0", "*"], "action": "blackhole"}])],
)
def test_seconds_of_waiting_leave_the_traffic_its_detail(at, faults):
    result = simulate([{"from": "h2", "to": "h0", "size": "2MiB", "at": at}], faults)
    timeline = result.timeline
    assert result.seconds > 2
    assert max(timeline.goodput.values["h2-h0"]) > 0.75 * 200e9
    assert max(timeline.plane_load.values["plane 0"]) > 0.75 * 100e9 / 8 / 4096
    assert timeline.links[0].bits_per_second == pytest.approx(100e9, rel=0.25)


def test_a_busy_track_stays_full_but_within_its_capacity():
    track = Track(1)
    for _ in range(2000):
        track.add(Sample(track.due, {"n": track.due}, {}))
    rates = track.rates(["n"])
    assert MAX_INTERVALS / 2 <= len(rates.times) <= MAX_INTERVALS + 1
    assert set(rates.values["n"]) == {1}


def test_merging_keeps_a_peak():
    track = Track(1, capacity=4)
    for depth in (9, 1, 2, 3):
        track.add(Sample(track.due, {"sent": track.due}, {"depth": depth}))
    assert track.peaks(["depth"]).values == {"depth": [9, 3]}
    assert track.due == 6


def test_replies_are_decoded_as_protobuf_decodes_them():
    cells = {(302_000_001, 0): 0, (302_000_001, 127): 128, (7, 4095): 2**63 - 1}
    entities = [
        {"counter_entry": {"counter_id": i, "index": {"index": n}, "data": data}}
        for (i, n), packets in cells.items()
        for data in [{"packet_count": packets, "byte_count": 4234 if packets else 0}]
    ]
    assert dict(packet_counts(ReadResponse(entities=entities).SerializeToString())) == cells


def test_one_slow_poll_does_not_stop_the_sampling_but_many_thin_it(lab, monkeypatch):
    clock, costs = [0.0], iter([0.5, 0, 0.5, 0.5, 0.5])

    def delivered():
        clock[0] += next(costs)
        return [("flow", round(1000 * clock[0]))]

    recorder = LabRecorder(lab, delivered)
    monkeypatch.setattr(recorder, "_now", lambda: clock[0])
    pauses = []
    for _ in range(5):
        clock[0] = max(clock[0], recorder.due)
        recorder.poll()
        pauses.append(recorder.due - clock[0])
    assert max(pauses[:-1]) < 0.2
    assert pauses[-1] > 5
