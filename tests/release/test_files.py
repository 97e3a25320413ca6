"""Files written for the release, or by it, still open whole and mean the same."""

import json
import runpy

import yaml

from mrc_fabric import load_fabric
from mrc_lab import load_scenario
from ptf_tests import Adapter, Target
from tests.conftest import require_engine
from tests.release.facts import FILES, check, json_values

EXAMPLES = FILES / "examples"
TARGETS = sorted(EXAMPLES.rglob("target.yaml"))
FABRICS = sorted(FILES.rglob("*fabric*.yaml"))
DESIGNS = sorted(set(EXAMPLES.glob("plan/*.yaml")) - set(FABRICS))
SCENARIOS = sorted(set(FILES.rglob("*.yaml")) - {*TARGETS, *FABRICS, *DESIGNS})


def values(file, document):
    return json_values(f"{file.relative_to(FILES).as_posix()}: $", document)


def test_fabrics():
    facts = {}
    for file in FABRICS:
        facts |= values(file, load_fabric(file).to_json())
    check("files-fabrics", facts)


def test_scenarios():
    facts = {}
    for file in SCENARIOS:
        scenario = load_scenario(file)
        drawn = {
            "flows": [[flow.source, flow.target, flow.size, flow.qps] for flow in scenario.flows],
            "all_faults": [fault.to_json() for fault in scenario.all_faults],
            "total_bytes": scenario.total_bytes,
        }
        document = scenario.to_json() | drawn
        if isinstance(name := yaml.safe_load(file.read_bytes())["fabric"], str):
            assert document.pop("fabric") == load_fabric(file.parent / name).to_json()
        facts |= values(file, document)
    check("files-scenarios", facts)


def test_designs(call):
    facts = {}
    for file in sorted(EXAMPLES.glob("plan/*.yaml")):
        plan = json.loads(call("plan", file, "--json"))
        for network in filter(None, (plan, plan["alternative"])):
            network.pop("notes", None)  # Their wording may improve.
            for tier in network["by_tier"]:
                tier.pop("tables", None)  # These follow the P4 program, and not the file.
        facts |= values(file, plan)
    check("files-designs", facts)


def test_targets_and_their_adapters():
    """They are only loaded, since to run one would send frames to the interfaces that it names."""
    facts = {}
    for file in TARGETS:
        target = Target.from_values(yaml.load(file.read_bytes(), yaml.BaseLoader))
        facts |= values(file, target.to_json())
        module, _, name = target.adapter.partition(":")
        adapter = runpy.run_path(str(file.parent / module))[name]
        assert issubclass(adapter, Adapter) and not getattr(adapter, "__abstractmethods__", ())
    check("files-targets", facts)


def test_the_scenario_saved_from_a_report_means_the_same():
    assert load_scenario(FILES / "saved/scenario.yaml") == load_scenario(FILES / "mixed.yaml")


def test_the_python_example_runs(capsys):
    require_engine("embedded")
    runpy.run_path(str(EXAMPLES / "verbs.py"), run_name="__main__")
    assert "h1 got 240000 bytes with immediate 42" in capsys.readouterr().out
