"""The bytes that flows carry."""

from collections.abc import Callable
from random import Random

# Fills the source memory of the flow with this number.
Filler = Callable[[int, memoryview], None]

_CHUNK = 2**20


def seeded(seed: int) -> Filler:
    def fill(number: int, memory: memoryview) -> None:
        random = Random(f"payload {seed} {number}")
        for start in range(0, len(memory), _CHUNK):
            chunk = memory[start : start + _CHUNK]
            chunk[:] = random.randbytes(len(chunk))

    return fill
