"""One small program for each feature of v1model gives BMv2's bytes, ports and counters."""

import pytest

from mrc_bmv2 import p4c
from tests.bmv2.comparison import (
    BACKENDS,
    RENEW,
    assert_same,
    assert_same_as_recording,
    new_datapath,
    run_in_process,
    run_on,
)
from tests.bmv2.features import FEATURES, PROGRAMS, compiled, feature_case
from tests.bmv2.process import running
from tests.conftest import require_engine

pytestmark = pytest.mark.parametrize("name", FEATURES)


def test_the_compiled_program_is_current(name):
    assert p4c.is_current(PROGRAMS / f"{name}.p4", compiled(name)), f"run `{RENEW} {name}`"


@pytest.mark.parametrize("backend", BACKENDS)
def test_against_the_recording(name, backend):
    case = feature_case(name)
    answers = run_in_process(case, new_datapath(case, backend))
    assert len(answers.sent) > 100
    assert_same_as_recording(case, answers)


def test_against_bmv2(name):
    case = feature_case(name)
    with running(require_engine("bmv2"), cpu_port=case.cpu_port) as bmv2:
        expected = run_on(bmv2, case)
    for backend in BACKENDS:
        assert_same(run_in_process(case, new_datapath(case, backend)), expected)
