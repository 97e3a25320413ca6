"""A frame, as hosts and switches hand it on: its bytes, or only its headers and its length."""

from typing import final


@final
class Hollow:
    """A frame without its payload, in a run with `payloads: false`. What is left out is zeros."""

    def __init__(self, head: bytes, length: int) -> None:
        self.head = head
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __bytes__(self) -> bytes:
        return self.head.ljust(self.length, b"\0")


Frame = bytes | Hollow
