"""Registered memory: the only place where a peer's bytes may land."""

from random import Random

from mrc_host.core.work import RemoteRegion


class Memory:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._regions: dict[int, tuple[int, memoryview]] = {}

    def register(self, buffer: memoryview) -> RemoteRegion:
        while (key := self._random.getrandbits(32)) in self._regions:
            pass
        # Made up, so that the wire says nothing of this process's address space.
        address = self._random.getrandbits(28) << 32
        self._regions[key] = address, buffer
        return RemoteRegion(address, len(buffer), key)

    def deregister(self, key: int) -> None:
        del self._regions[key]

    def find(self, key: int, address: int, length: int) -> memoryview | None:
        """These bytes of the region, or None if the key is wrong or they are not all inside it."""
        if key not in self._regions:
            return None
        base, buffer = self._regions[key]
        start = address - base
        return buffer[start : start + length] if 0 <= start <= len(buffer) - length else None

    def place(self, key: int, address: int, payload: memoryview, reach: int) -> bool:
        """Writes the payload, but only if the key is right and `reach` bytes would fit there."""
        if key not in self._regions:
            return False
        base, buffer = self._regions[key]
        start = address - base
        if not 0 <= start <= len(buffer) - reach:
            return False
        buffer[start : start + len(payload)] = payload
        return True
