"""Waits on a condition that nothing announces."""

import time
from collections.abc import Callable

_POLL_SECONDS = 0.03


def wait_for(condition: Callable[[], object], timeout: float) -> bool:
    """Returns whether the condition came true in time."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def take_lock(descriptor: int, timeout: float) -> bool:
    """Returns whether it got the file's lock in time. Closing the descriptor lets go of it."""
    import fcntl  # Not every system has it.

    def has_locked() -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    return wait_for(has_locked, timeout)
