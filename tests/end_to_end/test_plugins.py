"""Users' plug-ins, through the `mrc` command, on every engine and in every kind of worker."""

import hashlib
import json
import os

import pytest
import yaml

from mrc_bmv2 import Pipeline
from mrc_fabric import Fabric, MrcError
from mrc_lab import Lab, Sweep, load_scenario, load_with, run_scenario, vary
from mrc_lab.bundled import EXAMPLES
from mrc_lab.engines.compose.project import write_project
from tests.conftest import REAL_TIME_ENGINES, require_engine

SCENARIO = """
fabric: {planes: 2, t0_per_plane: 2, t1_per_plane: 2, hosts_per_t0: 1, link_rate: 20Mb/s, %s}
traffic: [{from: h0, to: h1, size: 128KiB}]
"""
MINE = """
from mrc_fabric import Section, Size
from mrc_host import CongestionControl, LoadBalancer, MrcEndpoint

class Fixed(CongestionControl):
    class Settings(Section):
        window: Size = 16384

    def __init__(self, fabric, timing, settings):
        super().__init__(fabric, timing, settings)
        self.cwnd = settings.window

class Lowest(LoadBalancer):
    def choose(self, evs, now):
        return min(evs, key=lambda ev: ev.route.ev)

class Mine(MrcEndpoint):
    pass
"""
FAULTY = """
from mrc_host import *
class AtStart(MrcEndpoint):
    def __init__(self, *arguments): 1 / 0
class AtConnect(CongestionControl):
    def __init__(self, *arguments): 1 / 0
class MidRun(LoadBalancer):
    def on_ack(self, ev, **news): 1 / 0
"""
ALL_THREE = (
    "transport: mine.py:Mine, load_balancer: mine.py:Lowest, "
    "congestion: {name: mine.py:Fixed, window: 8KiB}"
)


@pytest.fixture(params=[*REAL_TIME_ENGINES, "sim"])
def any_engine(request):
    return require_engine(request.param)


def write(folder, keys, source=MINE):
    (folder / "mine.py").write_text(source)
    (folder / "scenario.yaml").write_text(SCENARIO % keys)
    return folder / "scenario.yaml"


def test_a_result_records_the_code_that_ran(mrc, tmp_path, any_engine):
    done = mrc("run", write(tmp_path, ALL_THREE), "--engine", any_engine, "--json")
    result, digest = json.loads(done.stdout), hashlib.sha256(MINE.encode()).hexdigest()
    assert result["plugins"] == {
        "transport": {"name": "mine.py:Mine", "sha256": digest, "settings": {}},
        "congestion": {"name": "mine.py:Fixed", "sha256": digest, "settings": {"window": 8192}},
        "load_balancer": {"name": "mine.py:Lowest", "sha256": digest, "settings": {}},
    }
    compiled = Pipeline.bundled().json_path.read_bytes()
    assert result["program"] == {"name": "mrc.p4", "sha256": hashlib.sha256(compiled).hexdigest()}
    [flow] = result["flows"]
    assert flow["intact"] and flow["paths_used"] == 2 and result["transport"].endswith(":Mine")


@pytest.mark.parametrize(
    ("key", "name", "line"),
    [("transport", "AtStart", 4), ("congestion", "AtConnect", 6), ("load_balancer", "MidRun", 8)],
)
def test_an_exception_is_one_line_with_its_place(mrc, tmp_path, any_engine, key, name, line):
    scenario = write(tmp_path, f"{key}: mine.py:{name}", FAULTY)
    done = mrc("run", scenario, "--engine", any_engine, "--json", status=1)
    [error] = [text for text in done.stderr.splitlines() if not text.startswith("engine: ")]
    assert f"{tmp_path}/mine.py:{line}: " in error and "ZeroDivisionError" in error
    assert done.stdout == ""


def test_a_lab_that_is_up_needs_the_file_no_more(mrc, tmp_path):
    fabric = load_scenario(write(tmp_path, ALL_THREE)).fabric
    (tmp_path / "mine.py").unlink()
    with Lab.start(fabric, engine=require_engine("embedded")) as lab:
        mrc("trim", "--size", 200, "--name", lab.name)  # It rewrites the lab's description.
        mrc("send", "h0", "h1", tmp_path / "scenario.yaml", "--out", os.devnull, "--name", lab.name)
        [pair] = json.loads(mrc("paths", "h0", "h1", "--json", "--name", lab.name).stdout)
    assert pair["window"] == 8192


def test_an_import_that_the_lab_cannot_repeat_is_named(tmp_path, monkeypatch):
    (tmp_path / "only_here.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    fabric = load_scenario(write(tmp_path, ALL_THREE, "import only_here" + MINE)).fabric
    with pytest.raises(MrcError, match=r"mine\.py:1: .*No module named 'only_here'"):
        Lab.start(fabric, engine=require_engine("embedded"))


@pytest.mark.parametrize("where", ["processes", "dask"])
def test_workers_need_no_file(tmp_path, where):
    scenario = write(tmp_path, "congestion: mine.py:Fixed")
    (tmp_path / "faulty.py").write_text(FAULTY)
    balancers = ["oblivious", "mine.py:Lowest", "faulty.py:MidRun"]
    values = {"fabric.load_balancer": balancers, "fabric.congestion.window": ["4KiB"]}
    sweep = Sweep(vary(scenario, values))
    for file in tmp_path.glob("*.py"):
        file.unlink()
    if where == "dask":
        cluster = pytest.importorskip("distributed").LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
        with cluster:
            sweep.run(dask=cluster.scheduler_address)
    else:
        sweep.run(jobs=1)
    oblivious, lowest, faulty = sweep.runs
    assert (oblivious.result.flows[0].paths_used, lowest.result.flows[0].paths_used) == (4, 2)
    assert lowest.result.plugins["congestion"].settings == {"window": 4096}
    assert faulty.error.startswith(f"{tmp_path}/faulty.py:8: in on_ack: ZeroDivisionError")


def test_compose_files_carry_the_text(tmp_path):
    source = MINE + "TEXT = '${HOME} \"é\" \\\\ #'\n"
    fabric = load_scenario(write(tmp_path, ALL_THREE, source)).fabric
    (tmp_path / "mine.py").unlink()
    main, _ = write_project(fabric, tmp_path / "project")
    pieces = yaml.safe_load(main.read_text())["services"]["lab"]["command"]
    carried = Fabric.unpack(json.loads("".join(piece.replace("$$", "$") for piece in pieces)))
    assert carried == fabric
    assert carried.plugins["transport"].sha256 == hashlib.sha256(source.encode()).hexdigest()


def test_the_example_fills_the_link_and_trims_less_than_no_control(tmp_path):
    (tmp_path / "none.py").write_text("from mrc_host import *\nclass X(CongestionControl): pass")
    example, changes = EXAMPLES / "plugins/incast.yaml", {"traffic.0.size": "512KiB"}
    own, without = (
        run_scenario(load_with(example, changes | more), engine="sim")
        for more in ({}, {"fabric.congestion": f"{tmp_path}/none.py:X"})
    )
    assert own.ok and own.figures["goodput_bps"] > 0.85 * 40e6
    assert own.figures["trimmed"] < without.figures["trimmed"] / 2
