"""What a switch has worked out for frames with the same headers, until its tables change."""

from collections.abc import Callable
from typing import Any

MOST_DECISIONS = 4096

Decision = tuple[Any, ...]


class Decisions:
    __slots__ = ("known", "reach")

    def __init__(self) -> None:
        # By the bytes that the parser looked at, the frame's length, and its port.
        self.known: dict[tuple[bytes, int, int], Decision] = {}
        self.reach = 0  # How far the parser last looked, as a guess for the next frame.

    def make(
        self, decide: Callable[[bytes, int], tuple[int, Decision]], frame: bytes, port: int
    ) -> Decision:
        known = self.known  # If another thread writes a table meanwhile, this is thrown away.
        self.reach, decision = decide(frame, port)
        if len(known) >= MOST_DECISIONS:
            known.clear()
        known[frame[: self.reach], len(frame), port] = decision
        return decision

    def forget(self) -> None:
        """Call it after each write to a table."""
        self.known = {}
