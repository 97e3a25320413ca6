"""Registered memory: the only place where a peer's bytes may land."""

from random import Random
from typing import final

from mrc_fabric.compiled import Wide
from mrc_host.core.payloads import Ledger
from mrc_host.core.wire import Packet
from mrc_host.core.work import RemoteRegion


@final
class _Region:
    def __init__(self, address: int, buffer: memoryview | Ledger) -> None:
        self.address = address
        self.length: int = len(buffer)
        self.buffer = buffer


@final
class Memory:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._regions: dict[int, _Region] = {}

    def register(self, buffer: memoryview | Ledger) -> RemoteRegion:
        while (key := self._random.getrandbits(32)) in self._regions:
            pass
        # Made up, so that the wire says nothing of this process's address space.
        address = self._random.getrandbits(28) << 32
        self._regions[key] = _Region(address, buffer)
        return RemoteRegion(address, len(buffer), key)

    def deregister(self, key: Wide) -> None:
        del self._regions[key]

    def find(self, key: Wide, address: Wide, length: Wide) -> memoryview | None:
        """These bytes of the region, or None if the key is wrong or they are not all inside it."""
        region = self._regions.get(key)
        if region is None or isinstance(region.buffer, Ledger):
            return None
        start = address - region.address
        inside = 0 <= start <= region.length - length
        return region.buffer[start : start + length] if inside else None

    def place(self, key: Wide, address: Wide, packet: Packet, skip: int, reach: int) -> bool:
        """Writes the packet's body from `skip`, if the key is right and `reach` bytes would fit."""
        region = self._regions.get(key)
        if region is None:
            return False
        if not 0 <= (offset := address - region.address) <= region.length - reach:
            return False
        start: int = offset
        if isinstance(region.buffer, Ledger):
            ledger: Ledger = region.buffer
            ledger.write(start, packet.size - skip, packet.label(skip))
        else:
            region.buffer[start : start + packet.size - skip] = packet.payload(skip)
        return True
