"""What stands for memory in a run with `payloads: false`: a length, and a label for each byte.

A packet carries only the label of its first byte. That is enough to tell, range by range, whether
every byte would have landed where it belongs.
"""

from typing import final

LABEL_BYTES = 4

_LABELS = 2 ** (8 * LABEL_BYTES)
_UNWRITTEN = -1


class Blank:
    """Bytes that do not exist. Their labels count up from `label`."""

    def __init__(self, label: int, length: int) -> None:
        self.label: int = label % _LABELS
        self.length = length

    def __len__(self) -> int:
        return self.length

    def part(self, start: int, stop: int) -> "Blank":
        return Blank(self.label + start, min(stop, self.length) - start)


@final
class Ledger(Blank):
    """A blank buffer that notes what is written to it. Ranges that continue each other merge."""

    def __init__(self, label: int, length: int) -> None:
        super().__init__(label, length)
        # Where each range starts, and how far its labels are ahead of its offsets.
        self._starts: list[int] = [0]
        self._shifts: list[int] = [_UNWRITTEN]

    def write(self, start: int, length: int, label: int) -> None:
        self._mark(start, start + length, (label - start) % _LABELS)

    def erase(self, start: int, length: int) -> None:
        self._mark(start, start + length, _UNWRITTEN)

    def count_wrong(self, start: int, expected: Blank) -> int:
        """Of the bytes from `start`, counts those that do not hold the expected ones."""
        stop, wrong = start + expected.length, 0
        shift = (expected.label - start) % _LABELS
        number = self._ranges_before(start + 1) - 1
        while start < stop:
            end: int = self._starts[number + 1] if number + 1 < len(self._starts) else stop
            if self._shifts[number] != shift:
                wrong += min(end, stop) - start
            start, number = end, number + 1
        return wrong

    def _mark(self, start: int, stop: int, shift: int) -> None:
        if start == stop:
            return
        starts, shifts = self._starts, self._shifts
        first, last = self._ranges_before(start), self._ranges_before(stop + 1)
        before: int = shifts[first - 1] if first else -2
        after: int = shifts[last - 1]
        if before == shift != after and last == first + 1:  # The next bytes, as most are.
            starts[first] = stop
            return
        for _ in range(first, last):
            starts.pop(first)
            shifts.pop(first)
        if after != shift:
            starts.insert(first, stop)
            shifts.insert(first, after)
        if before != shift:
            starts.insert(first, start)
            shifts.insert(first, shift)

    def _ranges_before(self, offset: int) -> int:
        """As `bisect_left`, which compiled code is slower to call than to do."""
        low, high = 0, len(self._starts)
        while low < high:
            middle = (low + high) // 2
            start: int = self._starts[middle]
            if start < offset:
                low = middle + 1
            else:
                high = middle
        return low


Payload = bytes | memoryview | Blank


def part_of(source: memoryview | Blank, start: int, stop: int) -> memoryview | Blank:
    if isinstance(source, Blank):
        blank: Blank = source
        return blank.part(start, stop)
    return source[start:stop]
