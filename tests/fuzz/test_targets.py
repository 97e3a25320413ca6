"""The targets run on their seeds without atheris, so that they keep up with the code."""

import importlib
from random import Random

import pytest

from tests.fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_every_seed_passes_as_it_is_and_with_a_byte_changed(name):
    target, random = importlib.import_module(f"tests.fuzz.targets.{name}"), Random(name)
    seeds = target.seeds()
    assert seeds
    for seed in seeds:
        at = random.randrange(len(seed))
        target.check(seed)
        target.check(seed[:at] + random.randbytes(1) + seed[at + 1 :])
