"""One small program for each feature of v1model gives BMv2's bytes, ports and counters."""

import pytest

from mrc_bmv2 import p4c
from tests.bmv2.comparison import (
    RENEW,
    assert_same,
    assert_same_as_recording,
    run_in_process,
    run_on,
)
from tests.bmv2.features import FEATURES, PROGRAMS, compiled, feature_case

pytestmark = pytest.mark.parametrize("name", FEATURES)


def test_the_compiled_program_is_current(name):
    assert p4c.is_current(PROGRAMS / f"{name}.p4", compiled(name)), f"run `{RENEW} {name}`"


def test_against_the_recording(name):
    case = feature_case(name)
    answers = run_in_process(case)
    assert len(answers.sent) > 100
    assert_same_as_recording(case, answers)


def test_against_bmv2(name, bmv2):
    case = feature_case(name)
    assert_same(run_in_process(case), run_on(bmv2, case))
