"""Memory that two processes can share, and that neither can shrink under the other.

This goes to the C library, because conda's builds of Python have neither `os.memfd_create` nor the
constants for seals.
"""

import ctypes
import fcntl
import os

_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _GET_SEALS, _SEAL_SHRINK = 1033, 1034, 2


def create(name: str) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor: int = libc.memfd_create(name.encode(), _CLOSE_ON_EXEC | _ALLOW_SEALING)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return descriptor


def seal(descriptor: int) -> None:
    fcntl.fcntl(descriptor, _ADD_SEALS, _SEAL_SHRINK)


def is_sealed(descriptor: int) -> bool:
    return bool(fcntl.fcntl(descriptor, _GET_SEALS) & _SEAL_SHRINK)
