"""`mrc paper`."""

import json
from xml.etree import ElementTree

import pytest

from mrc_lab import bundled
from mrc_lab.studies.paper import sweep_of
from mrc_lab.studies.paper_catalog import EXPERIMENTS


def test_every_variant_is_a_sound_scenario_and_every_file_is_used():
    sweep = sweep_of(EXPERIMENTS, seeds=1)
    for experiment in EXPERIMENTS:
        own = [v.scenario for v in sweep.variants if v.label.split(", ")[0] == experiment.name]
        assert len({scenario.model_dump_json() for scenario in own}) == len(own) > 0
    files = {path.stem for path in (bundled.EXAMPLES / "paper").glob("*.yaml")}
    used = {experiment.scenario or experiment.name for experiment in EXPERIMENTS}
    assert {name for name in files - used if not name.endswith(".fabric")} == set()


def test_it_gives_figures_a_page_and_charts(mrc, tmp_path):
    done = mrc("paper", "latency", "T0-Down", "--seeds", 1, "--out", tmp_path / "new", "--json")
    latency, t0_down = (
        [figure["mean"] for figure in experiment["figures"]]
        for experiment in json.loads(done.stdout)["experiments"]
    )
    assert latency == pytest.approx([2e-6, 4e-6], rel=0.02)  # Two links, and four.
    assert t0_down[-1] / t0_down[0] == pytest.approx(7 / 8, rel=0.01)
    assert "One plane&#" in (tmp_path / "new/index.html").read_text()
    for name in ("latency", "t0-down"):
        assert ElementTree.parse(tmp_path / f"new/{name}.svg").getroot().tag.endswith("svg")


def test_an_unknown_name_is_refused_with_the_choices(mrc):
    assert "all-reduce" in mrc("paper", "ring", status=2).stderr
