"""Packet sequence numbers. Inside the transport they never wrap; on the wire they have 24 bits."""

from collections.abc import Sequence

PSN_MODULUS = 1 << 24
_HALF = PSN_MODULUS // 2


def unwrap(wire_psn: int, near: int) -> int:
    """The number with these low 24 bits that is closest to `near`."""
    return near + (wire_psn - near + _HALF) % PSN_MODULUS - _HALF


class Arrivals:
    """Which PSNs have arrived: all up to `cumulative`, and some above it."""

    def __init__(self, first_psn: int) -> None:
        self.cumulative = first_psn - 1
        self._above = 0  # Bit i stands for cumulative + 1 + i.

    def has(self, psn: int) -> bool:
        return psn <= self.cumulative or self._above >> (psn - self.cumulative - 1) & 1 == 1

    @property
    def highest(self) -> int:
        return self.cumulative + self._above.bit_length()

    @property
    def out_of_order(self) -> int:
        return self._above.bit_count()

    def add(self, psn: int) -> None:
        bit = psn - self.cumulative - 1
        if bit > 0:
            self._above |= 1 << bit
        elif bit == 0 and not self._above:
            self.cumulative = psn
        elif bit == 0:
            self._include(1)

    def bitmap(self, base: int, width: int) -> int:
        """Bit i tells whether base + i has arrived."""
        shift = base - self.cumulative - 1
        bits = self._above >> shift if shift >= 0 else ~(~self._above << -shift)
        return bits & ((1 << width) - 1)

    def merge(self, base: int, bitmap: int, up_to: int | None = None) -> Sequence[int]:
        """Adds the PSNs of a bitmap, and all up to `up_to`. Returns those that are new."""
        first = self.cumulative + 1
        new = bitmap << (base - first) if base >= first else bitmap >> (first - base)
        if up_to is not None and up_to >= first:
            new |= (2 << (up_to - first)) - 1
        if not self._above and not new & (new + 1):  # All in order, as most are.
            self.cumulative += new.bit_length()
            return range(first, self.cumulative + 1)
        new &= ~self._above
        self._include(new)
        psns = []
        while new:
            lowest = new & -new
            psns.append(first + lowest.bit_length() - 1)
            new ^= lowest
        return psns

    def merge_up_to(self, psn: int) -> Sequence[int]:
        return self.merge(psn, 0, psn)

    def _include(self, bits: int) -> None:
        above = self._above | bits
        in_order = (~above & (above + 1)).bit_length() - 1
        self.cumulative += in_order
        self._above = above >> in_order
