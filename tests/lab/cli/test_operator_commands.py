"""The operator's commands, as typed, on real labs."""

import json

import pytest

from mrc_host import connect
from mrc_lab.waiting import wait_for


@pytest.fixture
def on_lab(mrc, lab):
    def run(line, status=0):
        done = mrc(*line.split(), "--name", lab.name, status=status)
        if "--json" in line:
            return json.loads(done.stdout)
        return done.stderr if status == 2 else done.stdout

    yield run
    lab.clear_faults()


def test_health_places_a_fault_and_sees_it_mended(on_lab):
    on_lab("fault add blackhole --link p1-t0-1 p1-t1-0")
    assert "link p1-t0-1--p1-t1-0: failed" in on_lab("health --probes 10", status=1)
    on_lab("fault clear")
    assert on_lab("health --probes 10 --json")["ok"]


def test_a_flap_is_listed_and_takes_the_port_down_and_up(on_lab, lab):
    def is_in_use():
        paths = lab.request("h1", "paths", target="h0")["h0"]["paths"]
        return paths[0]["state"] == "GOOD"

    on_lab("fault add flap --link h1 p0-t0-0 --period 1s")
    assert "link h1--p0-t0-0 flap every 1 s" in on_lab("fault list")
    assert wait_for(lambda: not is_in_use(), 60)
    lab.clear_faults()
    assert wait_for(is_in_use, 60)


def test_a_denied_switch_carries_nothing_and_paths_shows_it(on_lab, lab):
    assert "has drained" in on_lab("deny add --switch p0-t1-1")
    assert "no path from h0 to h2" in on_lab("deny add --switch p*-t1-*", status=2)
    with lab.device("h0") as sender, lab.device("h3") as receiver:
        region = receiver.register(2**18).remote
        connect(sender, receiver)[0].write(sender.register(2**18), region)
        sender.wait(60).check()
    [pair] = on_lab("paths h0 h3 --json")
    for path in pair["paths"]:
        assert ("p0-t1-1" in path["route"]) == (path["state"] == "DENIED") == (path["sent"] == 0)
    assert "switch p0-t1-1: denied by hand" in on_lab("deny list")
    assert "p0-t1-1" in on_lab("deny clear")
    table = on_lab("paths")
    assert "p0-t0-0 > p0-t1-1 > p0-t0-1" in table
    assert "DENIED" not in table


def test_perf_bw_counts_what_was_asked(on_lab):
    [row] = on_lab("perf bw h0 h2 -s 8KiB -n 5 -q 2 -b --write_with_imm --json")
    assert (row["bytes"], row["iterations"]) == (8192, 20)
    assert (
        row["peak_bps"] >= row["average_bps"] == pytest.approx(65536 * row["messages_per_second"])
    )


def test_perf_lat_prints_perftests_columns(on_lab):
    _, *samples, headings, row = on_lab("perf lat h0 h2 -n 5 -H").splitlines()
    times = [sample.split(", ")[1] for sample in samples]
    assert headings.split()[:5] == [
        "#bytes",
        "#iterations",
        *(f"{name}[usec]" for name in ("t_min", "t_max", "t_typical")),
    ]
    assert row.split()[:5] == ["2", "5", times[0], times[4], times[2]]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("perf bw h0 h9", "no host 'h9'"),
        ("perf lat h0 h1 -s big", "--size"),
        ("paths h0 h9", "no host 'h9'"),
        ("deny add --plane 7", "plane: expected 0 to 1"),
        ("deny clear --plane 0", "was not denied"),
        ("health --probes 0", "--probes"),
        ("fault add flap --plane 0 --period 1ms", "period: expected 20 ms"),
    ],
)
def test_bad_input_is_named(on_lab, line, words):
    assert words in on_lab(line, status=2)
