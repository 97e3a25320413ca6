"""A report agrees with itself and with the JSON, and shows nothing that cannot have happened."""

import re
from dataclasses import replace

import pytest

from mrc_fabric.units import parse_rate
from mrc_lab import Scenario, run_scenario
from mrc_lab.pages import duration
from mrc_lab.report import render_report
from mrc_lab.report.over_time import arrivals
from tests.conftest import SMALL_FABRIC
from tests.lab.pages.reading import assert_reads_well, card, headlines, rows

FABRIC = {"planes": 2, "t0_per_plane": 2, "t1_per_plane": 2, "hosts_per_t0": 2, "link_rate": "100G"}
INCAST = {"name": "incast", "from": ["h1", "h2", "h3"], "to": "h0", "size": "512KiB"}
WRITE = {"from": "h2", "to": "h0", "size": "2MiB"}
CUT_OFF = {"at": "50us", "link": ["h0", "*"], "action": "blackhole"}


@pytest.fixture
def show(page):
    def run(fabric=(), engine="sim", **keys):
        scenario = Scenario.from_values({"fabric": FABRIC | dict(fabric), **keys})
        result = run_scenario(scenario, engine=engine, timeline=True)
        page.set_content(render_report(scenario, result))
        return result

    return run


def number(text):
    return 0 if text == "-" else int(text.replace(",", ""))


def assert_counts_agree(page, result):
    counts, queues = result.to_json()["switches"], rows(card(page, "Busiest queues"))
    for column, name in (("trimmed", "trimmed"), ("marked", "ecn_marked"), ("dropped", "dropped")):
        assert sum(number(row[column]) for row in queues) == counts[name]
    charted = card(page, "Trims and marks").locator(".legend b").all_inner_texts()
    assert list(map(number, charted)) == [counts[n] for n in ("trimmed", "ecn_marked", "dropped")]
    assert number(headlines(page)["Trimmed"][0]) == counts["trimmed"]
    depths = card(page, "Queue depth").locator(".legend b").all_inner_texts()
    assert max(number(text[4:]) for text in depths) == max(number(r["deepest"]) for r in queues) > 0


def loads(page):
    return [int(n) for n in re.findall(r"(\d+)% load", card(page, "Planes").text_content())]


def top_tick(page, title):
    return card(page, title).locator("text[text-anchor=end]").last.text_content()


def test_a_failed_run_says_why_first_and_its_charts_show_the_traffic(page, show):
    result = show(traffic=[WRITE, {"from": "h3", "to": "h1", "size": "256KiB"}], faults=[CUT_OFF])
    assert result.seconds > 1
    assert result.flows[0].error in page.locator("main > *").first.inner_text()
    assert headlines(page)["Slowest flow"] == ("failed", "h2 to h0; 1 of 2 intact")
    assert f"of {duration(result.seconds)} is shown" in card(page, "Goodput").inner_text()
    assert parse_rate(top_tick(page, "Goodput")) >= 200e9
    plot = card(page, "Goodput").get_by_label("Goodput").bounding_box()
    fault = card(page, "Goodput").locator(".marks .bad .span").bounding_box()
    assert (fault["x"] - plot["x"]) / plot["width"] > 0.5
    assert max(loads(page)) > 50
    assert_reads_well(page)


def test_a_failed_collective_shows_no_speed_and_no_endless_step(page, show):
    training = {"kind": "training", "size": "64KiB", "steps": 50, "compute": "10us"}
    [one] = show(workloads=[training], faults=[CUT_OFF | {"at": "300us"}]).collectives
    assert one.error in page.locator(".failures").inner_text()
    assert headlines(page)["Bus bandwidth"][0] == "failed"
    assert rows(card(page, "Collectives"))[0]["time"] == "-"
    assert card(page, "Step times").locator("circle").count() == len(one.step_seconds) - 1
    assert top_tick(page, "Step times").endswith("μs")


def busy_share(page, title):
    """Of the chart's width, how much has traffic above a fifth of its height."""
    script = """areas => {
      const y = .8 * areas[0].parentNode.height.baseVal.value;
      return [...Array(900).keys()].filter(x => areas.some(a => a.isPointInFill({x, y}))).length;
    }"""
    return card(page, title).locator("polygon").evaluate_all(script) / 900


@pytest.mark.parametrize(
    ("traffic", "faults", "tick"),
    [
        ([WRITE | {"at": "3s"}], [], "3 s"),
        ([WRITE, WRITE | {"at": "2s"}], [], "2 s"),
        ([WRITE, WRITE | {"at": "3s"}], [CUT_OFF | {"for": "1s"}], "3 s"),
    ],
    ids=["before", "between", "in an outage"],
)
def test_waiting_leaves_the_charts_to_the_traffic(page, show, traffic, faults, tick):
    show(traffic=traffic, faults=faults)
    goodput = card(page, "Goodput")
    assert "of waiting left out" in goodput.locator(".marks").inner_text()
    ticks = goodput.locator("text[text-anchor=middle]").all_text_contents()
    assert (ticks[0], tick in ticks) == ("3 s" if "at" in traffic[0] else "0", True)
    assert goodput.locator(".legend b").inner_text() == f"{2 * len(traffic)} MiB"
    assert parse_rate(top_tick(page, "Goodput")) == 200e9
    assert min(busy_share(page, "Goodput"), busy_share(page, "Load per plane")) > 0.3
    assert_reads_well(page)


def test_a_run_that_never_got_through_shows_its_first_burst(page, show):
    show(traffic=[WRITE], faults=[{"link": ["h0", "*"], "action": "blackhole"}])
    assert headlines(page)["Goodput"] == ("0", "nothing completed")
    assert busy_share(page, "Load per plane") > 0.3


def test_faults_are_all_named_in_time_order_with_their_lengths(page, show):
    cuts = [{"at": "20us", "plane": n, "action": "down", "for": "5us"} for n in range(8)]
    late = {"at": "1s", "switch": "p0-t1-0", "action": "reboot"}
    loss = {"at": "10us", "link": ["p*-t0-0", "p*-t1-1"], "action": "loss", "rate": "1%"}
    result = show({"planes": 8}, traffic=[WRITE | {"size": "4MiB"}], faults=[late, *cuts, loss])
    table = rows(card(page, "Faults"))
    in_order = sorted(result.faults, key=lambda fault: fault.at)
    assert [row["fault"] for row in table] == [fault.fault for fault in in_order]
    assert [row["for"] for row in table] == ["ever", *["5 μs"] * 8, "0"]
    assert table[-1]["failover"] == "after the run"
    assert page.locator(".marks li").all_inner_texts() == [row["fault"] for row in table[:-1]]
    assert_reads_well(page)


def test_faults_beyond_the_table_are_counted(page, show):
    show(traffic=[WRITE], flaps={"count": 130, "every": "500ns", "for": "1ns"})
    *named, rest = rows(card(page, "Faults"))
    assert rest["fault"] == f"and {130 - len(named)} more"


def test_two_incasts_on_eight_planes_add_up(page, show):
    senders = {"h0": ["h2", "h4", "h5"], "h1": ["h3", "h6", "h7"]}
    traffic = [{"name": to, "from": some, "to": to, "size": "1MiB"} for to, some in senders.items()]
    result = show({"planes": 8, "hosts_per_t0": 4}, traffic=traffic)
    assert_counts_agree(page, result)
    assert number(rows(card(page, "Busiest queues"))[-1]["trimmed"]) > 0
    slowest = max(result.flows, key=lambda flow: flow.seconds)
    shown, name = headlines(page)["Slowest flow"]
    assert shown == duration(slowest.seconds)
    assert name.startswith(f"{slowest.name} ({slowest.source} to {slowest.target})")


def test_a_queue_that_filled_just_before_a_reboot_keeps_its_depth():
    def deepest(**lasts):
        reboot = {"at": "8us", "switch": "p0-t0-0", "action": "reboot", **lasts}
        scenario = Scenario.from_values({"fabric": FABRIC, "traffic": [INCAST], "faults": [reboot]})
        ports = run_scenario(scenario, engine="sim", timeline=True).timeline.ports
        return max(port.high_water for port in ports if port.switch == "p0-t0-0")

    assert deepest() >= deepest(duration="1s") > 1


def test_trims_outlast_a_reboot_everywhere(page, show):
    reboot = {"at": "40us", "switch": "p0-t0-0", "action": "reboot"}
    result = show(traffic=[INCAST], faults=[reboot])
    assert_counts_agree(page, result)
    [port] = [port for port in result.timeline.ports if (port.switch, port.to) == ("p0-t0-0", "h0")]
    assert port.trimmed > 0
    assert sum(port.trimmed for port in result.timeline.ports) == result.switches["trimmed"]


def test_a_permutation_of_64_shows_its_deepest_queue(page, show):
    wide = {"t0_per_plane": 8, "t1_per_plane": 8, "hosts_per_t0": 8}
    result = show(wide, workloads=[{"kind": "permutation", "size": "64KiB"}])
    assert_counts_agree(page, result)
    assert_reads_well(page)


def test_what_no_data_queue_counted_has_a_row(page):
    scenario = Scenario.from_values({"fabric": FABRIC, "traffic": [INCAST]})
    result = run_scenario(scenario, engine="sim", timeline=True)
    result = replace(result, switches=result.switches | {"dropped": 12_345})
    page.set_content(render_report(scenario, result))
    assert_counts_agree(page, result)


def test_one_flow_is_resent_as_much_as_the_run_is(page, show):
    show(traffic=[WRITE], faults=[{"link": ["h0", "*"], "action": "loss", "rate": "3%"}])
    assert rows(card(page, "Completion"))[0]["resent"] == headlines(page)["Resent"][0] != "0%"


def test_a_byte_loads_no_link(page, show):
    show(traffic=[WRITE | {"size": 1}])
    assert max(loads(page)) < 5


def test_nothing_is_faster_than_its_nic(page, show):
    halves = [WRITE | {"name": name, "size": "512KiB"} for name in "ab"]
    slow = {"planes": 4, "link_rate": "10M"}
    result = show(slow, traffic=halves)
    assert parse_rate(top_tick(page, "Goodput")) == 40e6
    assert 90 < max(loads(page)) <= 100
    fabric = Scenario.from_values({"fabric": FABRIC | slow, "traffic": halves}).fabric
    shown = arrivals(fabric, result, result.timeline.goodput)
    assert [shown.total(name) for name in "ab"] == pytest.approx([8 * 512 * 1024] * 2)


def test_a_report_from_real_time_agrees_with_its_json(page, show, engine):
    cut = {"at": "100ms", "link": ["p0-t0-0", "p0-t1-1"], "action": "down", "for": "100ms"}
    reboot = {"at": "250ms", "switch": "p1-t0-0", "action": "reboot"}
    result = show(SMALL_FABRIC.to_json(), engine, traffic=[INCAST], faults=[cut, reboot])
    assert result.switches["trimmed"] > 0
    assert_counts_agree(page, result)
    assert 0 < max(loads(page)) <= 100
    assert parse_rate(top_tick(page, "Goodput")) <= 40e6
    assert_reads_well(page)


def test_a_flow_that_beats_its_nic_in_real_time_is_explained():
    scenario = Scenario.from_values({"fabric": FABRIC, "traffic": [WRITE | {"size": 4096}]})
    result = replace(run_scenario(scenario, engine="sim"), engine="bmv2")
    quick = replace(result, flows=[replace(result.flows[0], goodput_bps=300e9)])
    explained = ["can beat its NIC" in render_report(scenario, one) for one in (result, quick)]
    assert explained == [False, True]
