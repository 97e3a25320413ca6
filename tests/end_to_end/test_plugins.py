"""Users' plug-ins, through the `mrc` command, on every engine and in every kind of worker."""

import hashlib
import json

import pytest

from mrc_bmv2 import Pipeline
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
