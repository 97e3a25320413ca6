"""Charts and tables can be read at any width, and on paper."""

import pytest

from mrc_lab import pages
from mrc_lab.pages import Axis, BarChart, Chart, Line, Mark, duration, rate
from tests.lab.pages.reading import assert_reads_well, flaws

LONG = "link p[0-4]-t0-[10-31]--p*-t1-[0-3] flap every 120 us"


def marked(marks, **options):
    line = Line("a", [(0, 1e9), (9e-4, 2e9)])
    return Chart("t", [line], Axis(duration), Axis(rate), marks=marks, x_intervals=10, **options)


def planes_down(count):
    return [Mark(f"plane {n} down", n * 1e-6, 5e-4) for n in range(count)]


def test_the_reader_notices_each_flaw(page):
    texts = "<text y=20>one</text><text y=22>two</text><text x=-50 y=50>out</text>"
    page.set_content(f"<svg>{texts}</svg><pre style='height: 5px; overflow: auto'>cut</pre>")
    found = flaws(page, printed=True)
    assert found == ["overprinted: one and two", "off screen: out", "cut off: cut"]


def test_labels_never_overprint_or_leave_the_screen(page):
    marks = [Mark(LONG, 4e-4), Mark("link h0--p0-t0-0 down", 1e-4, 3e-4), Mark("at the end", 9e-4)]
    sizes = [Line("a", [(size, 1) for size in (1024, 2048, 2**20, 2**21, 2**30)])]
    figures = [["a label " * 9, *[f"{n}23.4 Gb/s" for n in range(12)]]] * 2
    cards = (
        marked(marks).card(wide=True),
        marked(marks, steady=True).card(),
        Chart("log", sizes, Axis(pages.size, "size", log=True)).card(),
        BarChart("bars", [f"{n}00000000Gb/s" for n in range(5)], {"a": [1] * 5}).card(),
        pages.card("table", pages.table(["name", *["share of ideal"] * 12], figures), wide=True),
        pages.card("code", pages.code("word " * 99 + "\n" * 99), wide=True),
    )
    page.set_content(pages.page("title", pages.grid(*cards)))
    assert_reads_well(page)
    assert page.locator("section").first.locator("text:visible").count() == 5 + 10
    page.set_viewport_size({"width": 380, "height": 768})
    assert page.get_by_text(LONG).locator("visible=true").count() == 2
    assert 5 + 3 <= page.locator("section").first.locator("text:visible").count() < 5 + 10


def test_a_chart_in_a_file_reads_as_well(page):
    page.set_viewport_size({"width": 500, "height": 768})
    chart = marked([Mark(LONG, 8e-4), *planes_down(3)])
    page.set_content(f"<body style='margin: 0'>{chart.standalone(500)}")
    assert flaws(page) == []
    assert page.locator(".marks text").count() == 4


@pytest.mark.parametrize(
    ("count", "steady", "last"),
    [(8, False, "plane 7 down"), (30, False, "and 21 more"), (8, True, "and 5 more")],
)
def test_every_mark_is_labelled_or_counted(page, count, steady, last):
    page.set_content(pages.page("", marked(planes_down(count), steady=steady).card()))
    *named, final = page.locator(".marks li").all_inner_texts()
    assert final == last
    assert len(named) + (int(last.split()[1]) if "more" in last else 1) == count
    assert ("plane 7 down" in named) == (count == 30 or steady)  # A live chart names the latest.


def test_a_steady_chart_keeps_its_height(page):
    cards = (marked(planes_down(count), steady=True).card() for count in (0, 2, 9))
    page.set_content(pages.page("", *cards))
    assert len({one.bounding_box()["height"] for one in page.locator("section").all()}) == 1
