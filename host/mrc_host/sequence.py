"""Packet sequence numbers. Inside the transport they never wrap; on the wire they have 24 bits."""

from collections.abc import Iterator

PSN_MODULUS = 1 << 24


def unwrap(wire_psn: int, near: int) -> int:
    """The number with these low 24 bits that is closest to `near`."""
    half = PSN_MODULUS // 2
    return near + (wire_psn - near + half) % PSN_MODULUS - half


class Arrivals:
    """Which PSNs have arrived: all up to `cumulative`, and some above it."""

    def __init__(self, first_psn: int) -> None:
        self.cumulative = first_psn - 1
        self._above = 0  # Bit i stands for cumulative + 1 + i.

    def __contains__(self, psn: int) -> bool:
        return psn <= self.cumulative or bool(self._above >> (psn - self.cumulative - 1) & 1)

    @property
    def highest(self) -> int:
        return self.cumulative + self._above.bit_length()

    @property
    def out_of_order(self) -> int:
        return self._above.bit_count()

    def add(self, psn: int) -> None:
        if psn > self.cumulative:
            self._include(1 << (psn - self.cumulative - 1))

    def bitmap(self, base: int, width: int) -> int:
        """Bit i tells whether base + i has arrived."""
        shift = base - self.cumulative - 1
        bits = self._above >> shift if shift >= 0 else ~(~self._above << -shift)
        return bits & ((1 << width) - 1)

    def merge(self, base: int, bitmap: int) -> list[int]:
        """Adds the PSNs of a bitmap, and returns those that are new."""
        first = self.cumulative + 1
        shift = base - first
        new = (bitmap << shift if shift >= 0 else bitmap >> -shift) & ~self._above
        self._include(new)
        return [first + bit for bit in _set_bits(new)]

    def merge_up_to(self, psn: int) -> list[int]:
        count = max(0, psn - self.cumulative)
        return self.merge(self.cumulative + 1, (1 << count) - 1)

    def _include(self, bits: int) -> None:
        above = self._above | bits
        in_order = (~above & (above + 1)).bit_length() - 1
        self.cumulative += in_order
        self._above = above >> in_order


def _set_bits(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
