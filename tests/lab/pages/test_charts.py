"""Charts put things where their axes say, and stand alone as well-formed SVG."""

from xml.etree import ElementTree

import pytest

from mrc_lab.pages import Axis, BarChart, Chart, Line, count, duration, percent


def elements(chart, name):
    return ElementTree.fromstring(chart.standalone()).findall(f".//{{*}}{name}")


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0.00072], ["0", "200 μs", "400 μs", "600 μs", "800 μs"]),
        ([0.001, 0.003], ["0", "1 ms", "2 ms", "3 ms"]),
        ([], ["0", "500 ms", "1 s"]),
    ],
)
def test_ticks_are_round(values, labels):
    assert [duration(tick) for tick in Axis().fit(values, 4).ticks] == labels


def test_counts_are_short():
    values = 0, 2.5, 1004, 1500, 25e6, 999_999
    assert list(map(count, values)) == ["0", "2.5", "1,004", "1.5k", "25M", "999,999"]


def test_a_small_share_is_neither_zero_nor_an_exponent():
    assert list(map(percent, (0, 1e-7, 0.2246, 1))) == ["0%", "0.00001%", "22.5%", "100%"]


def test_points_on_a_log_axis():
    chart = Chart("a<b", [Line("x&y", [(1, 0), (10, 2), (100, 4)])], Axis(log=True), height=100)
    dots = [(dot.get("cx"), dot.get("cy")) for dot in elements(chart, "circle")]
    assert dots == [("0.00%", "100"), ("50.00%", "50"), ("100.00%", "0")]
    assert elements(chart, "tspan")[0].text == "a<b"


def test_a_stack_piles_up():
    lines = [Line("a", [(0, 1), (1, 1)]), Line("idle", []), Line("b", [(0, 3), (1, 3)])]
    upper, _ = elements(Chart("", lines, style="stack", height=100), "polygon")
    assert [point.split(",")[1] for point in upper.get("points").split()] == [
        "0.0",
        "0.0",
        "75.0",
        "75.0",
    ]


def test_bars_leave_a_gap_for_what_is_missing():
    chart = BarChart("", ["p", "q"], {"a": [4, None], "b": [1, 2]}, height=100)
    assert [bar.get("height") for bar in elements(chart, "rect") if len(bar)] == ["100", "25", "50"]
