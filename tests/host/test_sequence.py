from random import Random

import pytest

from mrc_host.core.sequence import Arrivals, unwrap


@pytest.mark.parametrize("near", [-1, 0, 5, 2**24 - 1, 2**24, 7 * 2**24 + 3])
@pytest.mark.parametrize("distance", [0, 1, -1, 2**23 - 1, -(2**23)])
def test_unwrap_finds_the_nearest(near, distance):
    assert unwrap((near + distance) % 2**24, near) == near + distance


@pytest.mark.parametrize("seed", range(10))
def test_arrivals_behave_as_a_set(seed):
    random = Random(seed)
    arrivals, model = Arrivals(100), set(range(100))
    for _ in range(200):
        psn = max(0, arrivals.cumulative + random.randrange(-70, 70))
        if random.random() < 0.7:
            arrivals.add(psn)
            model.add(psn)
        elif random.random() < 0.7:
            bitmap = random.getrandbits(64) & random.getrandbits(64)
            added = {psn + bit for bit in range(64) if bitmap >> bit & 1}
            assert list(arrivals.merge(psn, bitmap)) == sorted(added - model)
            model |= added
        else:
            assert list(arrivals.merge_up_to(psn)) == sorted(set(range(psn + 1)) - model)
            model |= set(range(psn + 1))
        first_gap = min(set(range(max(model) + 2)) - model)
        assert (arrivals.cumulative, arrivals.highest()) == (first_gap - 1, max(model))
        assert arrivals.out_of_order() == len(model) - first_gap
        assert arrivals.bitmap(psn, 64) == sum(1 << n for n in range(64) if psn + n in model)
        assert arrivals.has(psn + 1) == (psn + 1 in model)
