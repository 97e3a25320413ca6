"""A seed decides everything on `sim`, so any change in a result is a change in behaviour."""

import pytest

from tests.golden.results import SCENARIOS, differences, recorded, simulate


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.stem)
def test_the_result_is_the_one_on_record(scenario):
    if found := differences(recorded(scenario), simulate(scenario)):
        heading = f"{scenario.name} has a new result. If that is meant, run `make goldens`."
        pytest.fail("\n".join([heading, *found]), pytrace=False)


def test_every_recorded_result_has_its_scenario():
    results = sorted(SCENARIOS[0].parent.glob("*.json"))
    assert results == [scenario.with_suffix(".json") for scenario in SCENARIOS]


def test_each_difference_is_named_by_its_key():
    old = {"ok": True, "flows": [{"trims": 3, "error": None}], "notes": [], "seconds": 1.5}
    new = {"ok": 1, "flows": [{"trims": 4}], "notes": [], "seconds": 1.5, "more": {}}
    assert differences(old, old) == []
    assert differences(old, new) == [
        "ok: true -> 1",
        "flows[0].trims: 3 -> 4",
        "flows[0].error: null -> absent",
        "more: absent -> {}",
    ]
