"""Functions that generated code calls: casts, hashes and meters, each as BMv2 computes it."""

import binascii
import functools
import logging
import operator
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

# What would crash BMv2, such as a stack index out of range, raises one of these in generated code.
# The embedded switch drops that packet and carries on.
UNDEFINED = (IndexError, ZeroDivisionError, ValueError)
INGRESS, EGRESS = range(2)

_log = logging.getLogger(__name__)


def log_drop(stage: int, error: Exception) -> None:
    _log.error("a packet was dropped in %s: %r", ("ingress", "egress")[stage], error)


def two_comp_mod(value: int, width: int) -> int:
    half = 1 << (width - 1)
    return (value + half) % (2 * half) - half


def signed_field(value: int, width: int) -> int:
    """BMv2 wraps only what has too many bits, so an int<8> given 244 reads back as 244, not -12."""
    return value if -(1 << width - 1) <= value < 1 << width else two_comp_mod(value, width)


def sat_cast(value: int, width: int) -> int:
    half = 1 << (width - 1)
    return max(-half, min(value, half - 1))


def usat_cast(value: int, width: int) -> int:
    return max(0, min(value, (1 << width) - 1))


def peek(frame: bytes, offset: int, start: int, width: int) -> int:
    """Reads `width` bits of the frame, beginning `start` bits past byte `offset`."""
    size = (start + width + 7) // 8
    word = int.from_bytes(frame[offset : offset + size].ljust(size, b"\0"))
    return word >> (8 * size - start - width) & (1 << width) - 1


def pack_bits(parts: Iterable[tuple[int, int]]) -> bytes:
    """Joins (value, width) pairs, and pads the last byte with zeros on the right."""
    word = bits = 0
    for value, width in parts:
        word, bits = word << width | value, bits + width
    return (word << -bits % 8).to_bytes((bits + 7) // 8)


def _crc16(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return crc


def _words(data: bytes, size: int) -> list[int]:
    return [
        int.from_bytes(data[i : i + size].ljust(size, b"\0")) for i in range(0, len(data), size)
    ]


def _internet_checksum(data: bytes) -> int:
    total = sum(_words(data, 2))
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total ^ 0xFFFF


# The custom CRCs keep BMv2's default parameters, which P4Runtime has no way to change.
HASHES: dict[str, Callable[[bytes], int]] = {
    "crc32": zlib.crc32,
    "crc32_custom": zlib.crc32,
    "crc16": _crc16,
    "crc16_custom": _crc16,
    "crcCCITT": lambda data: binascii.crc_hqx(data, 0xFFFF),
    "csum16": _internet_checksum,
    "xor16": lambda data: functools.reduce(operator.xor, _words(data, 2), 0),
    "identity": lambda data: int.from_bytes(data[:8]),
}


class MeterConfig(NamedTuple):
    """A meter's rates per second and its bursts, in bytes or packets as the meter counts."""

    cir: int
    cburst: int
    pir: int
    pburst: int


class Meter:
    """RFC 2698's two-rate, three-colour marker. It marks green until it is configured."""

    GREEN, YELLOW, RED = range(3)

    def __init__(self, counts_bytes: bool) -> None:
        self._counts_bytes = counts_bytes
        self.configure(None)

    def configure(self, config: MeterConfig | None) -> None:
        self._committed = float(config.cburst if config else 0)
        self._peak = float(config.pburst if config else 0)
        self._filled_at = 0.0
        self.config = config

    def color(self, length: int, now: float) -> int:
        if (config := self.config) is None:
            return self.GREEN
        elapsed, self._filled_at = now - self._filled_at, now
        self._committed = min(self._committed + elapsed * config.cir, config.cburst)
        self._peak = min(self._peak + elapsed * config.pir, config.pburst)
        cost = length if self._counts_bytes else 1
        if self._peak < cost:
            return self.RED
        self._peak -= cost
        if self._committed < cost:
            return self.YELLOW
        self._committed -= cost
        return self.GREEN
