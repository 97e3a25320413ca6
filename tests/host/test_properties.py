"""Set MRC_SCHEDULES to run more than the usual few hundred."""

import os
from collections import Counter

import pytest

from tests.host.schedules import check_schedule

SCHEDULES = int(os.environ.get("MRC_SCHEDULES", "300"))
BATCH = 100


@pytest.mark.parametrize("first_seed", range(0, SCHEDULES, BATCH))
def test_a_write_completes_with_its_bytes_or_fails_with_an_error(first_seed):
    outcomes = Counter()
    for seed in range(first_seed, first_seed + BATCH):
        try:
            outcomes += check_schedule(seed)
        except Exception as error:
            error.add_note(f"in check_schedule({seed})")
            raise
    assert outcomes["completed"] > 3 * outcomes["failed"] > 0
