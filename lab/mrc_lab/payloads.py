"""The bytes that flows carry."""

from collections.abc import Callable
from random import Random

# Fills the source memory of the flow with this number.
Filler = Callable[[int, memoryview], None]

_CHUNK = 2**16  # Small enough to stay in the processor's cache on its way.


def seeded(seed: int) -> Filler:
    def fill(number: int, memory: memoryview) -> None:
        from numpy.random import SFC64  # Slow to import, but ten times as fast as `random`.

        words = SFC64(Random(f"payload {seed} {number}").getrandbits(128))
        for start in range(0, len(memory), _CHUNK):
            chunk = memory[start : start + _CHUNK]
            drawn = words.random_raw(-(-len(chunk) // 8)).astype("<u8", copy=False)
            chunk[:] = drawn.data.cast("B")[: len(chunk)]

    return fill
