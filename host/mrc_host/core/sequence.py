"""Packet sequence numbers. Inside the transport they never wrap; on the wire they have 24 bits."""

from typing import final

from mrc_fabric.compiled import Wide

PSN_MODULUS = 1 << 24
_HALF = PSN_MODULUS // 2
_WORD_BITS = 62
_WORD_MASK: Wide = 2**_WORD_BITS - 1
_ONE: Wide = 1  # A bitmap is as wide as a window.


def unwrap(wire_psn: int, near: int) -> int:
    """The number with these low 24 bits that is closest to `near`."""
    return near + (wire_psn - near + _HALF) % PSN_MODULUS - _HALF


def low_bits(count: int) -> Wide:
    return (_ONE << count) - 1


@final
class Arrivals:
    """Which PSNs have arrived: all up to `cumulative`, and some above it."""

    def __init__(self, first_psn: int) -> None:
        self.cumulative: int = first_psn - 1
        self._above: Wide = 0  # Bit i stands for cumulative + 1 + i.

    def has(self, psn: int) -> bool:
        return psn <= self.cumulative or self._above >> (psn - self.cumulative - 1) & 1 == 1

    def highest(self) -> int:
        return self.cumulative + self._above.bit_length()

    def out_of_order(self) -> int:
        return self._above.bit_count()

    def add(self, psn: int) -> None:
        bit = psn - self.cumulative - 1
        if bit > 0:
            self._above |= _ONE << bit
        elif bit == 0 and not self._above:
            self.cumulative = psn
        elif bit == 0:
            self._include(1)

    def bitmap(self, base: int, width: int) -> Wide:
        """Bit i tells whether base + i has arrived."""
        shift = base - self.cumulative - 1
        bits = self._above >> shift if shift >= 0 else ~(~self._above << -shift)
        return bits & low_bits(width)

    def merge(self, base: int, bitmap: Wide, up_to: int = -1) -> list[int]:
        """Adds the PSNs of a bitmap, and all up to `up_to`. Returns those that are new."""
        first = self.cumulative + 1
        new = bitmap << (base - first) if base >= first else bitmap >> (first - base)
        if up_to >= first:
            new |= low_bits(up_to - first + 1)
        psns: list[int] = []
        if new := new & ~self._above:
            self._include(new)
        while new:  # A word at a time, since compiled code is quick only with those.
            word: int = new & _WORD_MASK
            psn = first
            while word:
                if word & 1:
                    psns.append(psn)
                word, psn = word >> 1, psn + 1
            new, first = new >> _WORD_BITS, first + _WORD_BITS
        return psns

    def merge_up_to(self, psn: int) -> list[int]:
        return self.merge(psn, 0, psn)

    def _include(self, bits: Wide) -> None:
        above = self._above | bits
        in_order = (~above & (above + 1)).bit_length() - 1
        self.cumulative += in_order
        self._above = above >> in_order
