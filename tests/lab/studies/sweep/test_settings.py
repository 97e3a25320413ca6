"""`--set` changes a scenario as an edit to its file would."""

import json

import pytest

from mrc_fabric import InputError
from mrc_lab import load_scenario, load_with
from mrc_lab.scenario.overrides import parse_settings

SHAPE = "planes: 2, t0_per_plane: 2, t1_per_plane: 2, hosts_per_t0: 2"


def changed(scenario, *texts):
    return load_with(scenario, parse_settings(texts))


def test_the_result_is_that_of_an_edited_file(scenario):
    (edited := scenario.with_name("edited.yaml")).write_text(
        f"""
        fabric: {{{SHAPE}, link_rate: 25G, trimming: {{enabled: false}}}}
        seed: 010
        traffic:
          - {{from: [h1, h3], to: h0, size: 1MiB, name: "no: #1"}}
          - {{from: [h1, h2], to: h0, size: 1MiB}}
        faults: [{{link: [h0, "*"], action: loss, rate: 2%}}]
        """
    )
    assert load_scenario(edited) == changed(
        scenario,
        "Fabric.Link_Rate = 25G",
        "fabric.trimming.enabled=false",
        "seed=010",
        "traffic.*.size=1MiB",
        "traffic[0].from[1]=h3",  # The second item is an alias of the first, and must not change.
        "traffic.0.name=no: #1",
        "faults.0.rate=2%",
        'faults.0={link: [h0, "*"], action: loss, rate: 1%}',
    )


def test_null_removes_a_key_or_an_item(scenario):
    found = changed(scenario, "fabric.link_rate=null", "traffic.1=null", "fabric.ecn.enabled=null")
    assert (found.fabric.link_rate, len(found.traffic), found.fabric.ecn.enabled) == (10e6, 1, True)


def test_another_fabric_file_can_be_named_and_changed(scenario):
    scenario.with_name("other.yaml").write_text(f"{{{SHAPE}, mtu: 1024}}")
    fabric = changed(scenario, "fabric.planes=3", "fabric=other.yaml").fabric
    assert (fabric.planes, fabric.mtu) == (3, 1024)


def test_values_from_python_need_not_be_text(scenario):
    found = load_with(scenario, {"fabric.planes": 4, "fabric.trimming": {"enabled": False}})
    assert (found.fabric.planes, found.fabric.trimming.enabled) == (4, False)


def test_commas_part_values_only_outside_brackets_and_quotes():
    found = parse_settings(['k=1%,3:1, [h1, h2],{A: b},"x,y",null'], several=True)
    assert found == {"k": ["1%", "3:1", ["h1", "h2"], {"a": "b"}, "x,y", None]}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["fabric.plains=4"], "fabric.plains: unknown key (did you mean fabric.planes?)"),
        (["link_rate=1G"], "did you mean fabric.link_rate?"),
        (["trimming.enabled=no"], "did you mean fabric.trimming.enabled?"),
        (["fabric.trimming.enabeld=null"], "did you mean fabric.trimming.enabled?"),
        (["traffic.size=1"], "give an index from 0, or * (did you mean traffic.0.size?)"),
        (["zzz=1"], "zzz: unknown key; allowed here: format, "),
        (["traffic.2.size=1"], "traffic has items 0 to 1; to add one, set traffic.2 whole"),
        (["faults.*.rate=1%"], "faults has no items"),
        (["fabric.planes.0=1"], "fabric.planes is the single value"),
        (["fabric.planes=many"], "fabric.planes: expected a whole number, found 'many'"),
        (["traffic.*.size=8Mb"], "traffic.0.size: '8Mb' could mean bits or bytes"),
        (["transport=rocee"], "did you mean roce?"),
        (["transport=mrc", "fabric.transport=roce"], "set transport"),
        (["fabric=missing.yaml"], "fabric: missing.yaml: cannot read it"),
        (["fabric.hosts_per_t0=1"], "incast.yaml:4: traffic[0].from: no host 'h2'"),
        (["traffic.0.from=[h1"], "--set traffic.0.from"),
        (["fabric.planes"], "expected key=value"),
        (["fabric.planes="], "expected key=value"),
        (["traffic.0.size=1", "traffic[0].size=2"], "traffic.0.size is given twice"),
    ],
)
def test_a_wrong_setting_is_named(scenario, texts, message):
    with pytest.raises(InputError) as refusal:
        changed(scenario, *texts)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_run_uses_the_settings_and_its_report_shows_them(mrc, scenario):
    report = scenario.with_name("report.html")
    settings = "--set", "fabric.planes=3", "--set", "traffic.1.size=12KiB", "--seed", 77
    done = mrc("run", scenario, *settings, "--engine", "sim", "--json", "--report", report)
    last = json.loads(done.stdout)["flows"][-1]
    assert (last["bytes"], len(last["packets_by_plane"])) == (12 * 1024, 3)
    assert all(text in report.read_text() for text in ("planes: 3", "size: 12KiB", "seed: 77"))
