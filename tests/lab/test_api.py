"""What `mrc_lab` exports, and how its values are made."""

import subprocess
import sys
from datetime import timedelta

import pytest

import mrc_lab
from mrc_fabric import Fabric, InputError
from mrc_lab import Fault, Flaps, Scenario, Simulation, Traffic, Workload, run_scenario

SHAPE = {"planes": 1, "t0_per_plane": 2, "t1_per_plane": 1, "hosts_per_t0": 1}
FABRIC = Fabric(**SHAPE, link_rate=100e9)
FLOW = Traffic(senders="h0", to="h1", size=2**16)


def test_every_export_exists():
    assert [getattr(mrc_lab, name).__name__ for name in mrc_lab.__all__] == mrc_lab.__all__


def test_constructors_take_their_own_attributes_and_plain_numbers():
    assert FABRIC.link_rate == Fabric(**SHAPE, link_rate="100Gb/s").link_rate == 100e9
    for duration in ("1s", 1, 1.0, timedelta(seconds=1)):
        assert Fault(plane=0, action="down", duration=duration).duration == 1
    assert Fault(plane=0, action="loss", rate=0.01, **{"for": "2s"}).to_json()["for"] == "2.0s"
    scenario = Scenario(
        fabric=FABRIC,
        traffic=[FLOW],
        workloads=[Workload(kind="all_reduce", size="4KiB")],
        flaps=Flaps(count=2, every=1e-3, duration="10us"),
    )
    assert Scenario(**dict(scenario)).to_json() == scenario.to_json()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Fault(plane=0, action="down", duration="soon"), "expected a time"),
        (lambda: Fault(plane=0, action="explode"), "action: expected"),
        (lambda: Fabric(**SHAPE, link_rate=-1), "link_rate: "),
        (lambda: Fabric(**SHAPE, linkrate=1e9), "did you mean link_rate"),
        (lambda: Scenario(fabric=FABRIC), "needs traffic"),
        (lambda: Scenario(fabric=FABRIC, traffic=[FLOW.replace(to="h7")]), "no host 'h7'"),
        (lambda: run_scenario("incast.yaml"), "expected a Scenario, found str; load_scenario"),
        (lambda: Simulation("fabric.yaml"), "expected a Fabric, found str; load_fabric"),
        (lambda: Simulation(FABRIC).health("many"), "probes: expected a whole number"),
        (lambda: Simulation(FABRIC).add_faults("down"), "faults: expected a mapping"),
    ],
)
def test_constructors_raise_our_errors(make, words):
    with pytest.raises(InputError, match=words):
        make()


def test_one_value_needs_no_list():
    simulation = Simulation(FABRIC)
    [number] = simulation.add_faults(Fault(plane=0, action="down"))
    assert simulation.clear_faults(number) == [number]
    assert list(simulation.counters("p0-t1-0").switches) == ["p0-t1-0"]


def test_a_copy_with_another_transport_runs_that_transport():
    copy = Scenario(fabric=FABRIC, traffic=[FLOW]).model_copy(update={"transport": "roce"})
    result = run_scenario(copy, engine="sim")
    assert result.transport == result.plugins["transport"].name == "roce"


def test_the_pytest_plug_in_is_cheap_to_import():
    program = "import sys, mrc_lab.pytest_plugin; print(*(m for m in sys.modules if 'mrc' in m))"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert sorted(loaded.split()) == ["mrc_lab", "mrc_lab.pytest_plugin"]


MARKED = """
import pytest

pytestmark = pytest.mark.mrc(seed=2)

def test_option(simulation):
    assert simulation.fabric.planes == 3

@pytest.mark.mrc(fabric="near.yaml")
def test_mark(simulation):
    assert simulation.fabric.planes == 2

@pytest.mark.mrc(fabrik="near.yaml")
def test_slip(simulation):
    pass

def test_engine(lab):
    pass
"""


def test_marks_and_options_choose_the_fabric_and_engine(tmp_path):
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/test_mine.py").write_text(MARKED)
    for name, planes in (("suite/near.yaml", 2), ("far.yaml", 3)):
        (tmp_path / name).write_text(str(SHAPE | {"planes": planes}))
    options = ["-p", "mrc_lab.pytest_plugin", "--mrc-fabric=far.yaml", "--mrc-engine=nope", "suite"]
    command = [sys.executable, "-m", "pytest", "--strict-markers", *options]
    told = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "2 passed, 2 errors" in told
    assert "the mrc mark takes" in told and "no engine 'nope'" in told
