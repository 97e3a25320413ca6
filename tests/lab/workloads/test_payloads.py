"""A seed gives the same payloads in every release."""

from random import Random

import pytest

from mrc_lab.workloads.payloads import seeded


@pytest.mark.parametrize("size", [0, 1, 3, 4, 4097, 2**16, 2**16 + 2, 2**20 + 7])
def test_they_are_the_standard_librarys(size):
    memory = bytearray(size)
    seeded(5)(2, memoryview(memory))
    assert memory == Random("payload 5 2").randbytes(size)
