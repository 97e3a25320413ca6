"""Writes one pcap file for each direction of each link that carries frames."""

import os
import struct
from collections.abc import Iterable
from pathlib import Path

from mrc_fabric import InputError, MrcError
from mrc_fabric.topology import direction_name

_NANOSECOND_PCAP = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 2**16, 1)
_BUFFER = 2**18


def write_pcap(path: Path, frames: Iterable[tuple[float, bytes]]) -> None:
    path.write_bytes(_NANOSECOND_PCAP + b"".join(_record(*item) for item in sorted(frames)))


def _record(time: float, frame: bytes) -> bytes:
    return struct.pack("<IIII", *divmod(round(time * 1e9), 10**9), len(frame), len(frame)) + frame


class Capture:
    """No file stays open, since a fabric can have more links than a process has descriptors."""

    def __init__(self, directory: Path) -> None:
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {directory}: {error.strerror}") from None
        if not os.access(directory, os.W_OK):
            raise InputError(f"cannot write into the folder {directory}")
        self._directory = directory
        self._pending: dict[tuple[str, str], bytearray] = {}
        self._started: set[tuple[str, str]] = set()

    def add(self, sender: str, receiver: str, time: float, frame: bytes) -> None:
        pending = self._pending.setdefault((sender, receiver), bytearray())
        pending += _record(time, frame)
        if len(pending) > _BUFFER:
            self._write((sender, receiver))

    def flush(self) -> None:
        for direction in list(self._pending):
            self._write(direction)

    def _write(self, direction: tuple[str, str]) -> None:
        path = self._directory / f"{direction_name(*direction)}.pcap"
        is_new = direction not in self._started
        self._started.add(direction)
        try:
            with path.open("wb" if is_new else "ab") as file:
                file.write((_NANOSECOND_PCAP if is_new else b"") + self._pending.pop(direction))
        except OSError as error:
            raise MrcError(f"cannot write {path}: {error.strerror}") from None
