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
