"""Writes one pcap file for each direction of each link that carries frames."""

import os
import struct
import weakref
from collections.abc import Iterable
from pathlib import Path

from mrc_fabric import InputError, MrcError, Switch
from mrc_fabric.frames import Frame, Hollow
from mrc_fabric.topology import Host, direction_name, link_ends
from mrc_host.core.wire import HOLLOW_TRAILER
from mrc_lab.replacing import check_replaceable, replacing
from mrc_lab.waiting import take_lock

_NANOSECOND_PCAP = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 2**16, 1)
_BUFFER = 2**18


def write_pcap(path: Path, frames: Iterable[tuple[float, bytes]]) -> None:
    with replacing(path, "wb") as file:
        file.write(_NANOSECOND_PCAP + b"".join(_record(*item) for item in sorted(frames)))


def _record(time: float, frame: Frame) -> bytes:
    """A hollow frame is written as a short snap length would leave it: its headers alone."""
    data = frame.head[:-HOLLOW_TRAILER] if isinstance(frame, Hollow) else frame
    return struct.pack("<IIII", *divmod(round(time * 1e9), 10**9), len(data), len(frame)) + data


class Capture:
    """It takes the place of any earlier capture in the folder, and touches nothing else there.

    No file stays open, since a fabric can have more links than a process has descriptors.
    """

    def __init__(self, directory: Path) -> None:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(directory, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"cannot make the folder {directory}: {error.strerror}") from None
        self._release = weakref.finalize(self, os.close, descriptor)
        try:
            if not os.access(directory, os.W_OK):
                raise InputError(f"cannot write into the folder {directory}")
            if not take_lock(descriptor, 0):
                raise InputError(f"another capture is writing into {directory}")
            self._old_modes = _earlier_capture(directory)
        except BaseException:
            self._release()
            raise
        self._directory = directory
        self._pending: dict[tuple[str, str], bytearray] = {}
        self._started: set[Path] = set()

    def add(self, sender: str, receiver: str, time: float, frame: Frame) -> None:
        pending = self._pending.setdefault((sender, receiver), bytearray())
        pending += _record(time, frame)
        if len(pending) > _BUFFER:
            self._write([(sender, receiver)])

    def flush(self) -> None:
        """Writes the rest out, and ends the capture."""
        try:
            self._write(list(self._pending))
        finally:
            self._release()

    def _write(self, directions: list[tuple[str, str]]) -> None:
        path = self._directory
        try:
            for path in () if self._started else self._old_modes:
                path.unlink(missing_ok=True)
            for direction in directions:
                path = self._directory / f"{direction_name(*direction)}.pcap"
                if path not in self._started:
                    write_pcap(path, ())
                    self._started.add(path)
                    if path in self._old_modes:
                        path.chmod(self._old_modes[path])
                with path.open("ab") as file:
                    file.write(self._pending.pop(direction))
        except OSError as error:
            raise MrcError(f"cannot write {path}: {error.strerror}") from None


def _earlier_capture(directory: Path) -> dict[Path, int]:
    """Its files, with their modes. Raises InputError if another file has the name of a link."""
    modes = {}
    for path in directory.glob("*.pcap"):
        ends = link_ends(path.stem)
        if len(ends) == 2 and all(Switch.parse(end) or Host.parse(end) is not None for end in ends):
            if not is_own_capture(path):
                raise InputError(
                    f"{path} has the name of a link, but the lab did not write it; "
                    "move it, or choose another folder"
                )
            check_replaceable(path)
            modes[path] = path.stat().st_mode
    return modes


def is_own_capture(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_NANOSECOND_PCAP)) == _NANOSECOND_PCAP
