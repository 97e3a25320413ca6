"""The address plan. All of it is arithmetic, so no table of hosts or paths exists anywhere.

A uSID is 16 bits (F3216):    | role: 2 | plane: 4 | index: 10 |
"""

import functools
from collections.abc import Sequence
from enum import IntEnum
from ipaddress import IPv6Address, IPv6Network

BLOCK_BITS = 32
SID_BITS = 16
MAX_PLANES = 16
MAX_INDEXES = 1024
HOST_NETWORK = IPv6Network("fd00:4d52:4300::/64")

_BLOCK = int(IPv6Address("fcbb:bbbb::"))
_HOSTS = int(HOST_NETWORK[0x1_0000])


class Role(IntEnum):
    T0 = 1
    T1 = 2
    DOWNLINK = 3  # Local to a T0: the index is the host's place on it.


def usid(role: Role, plane: int, index: int) -> int:
    return role << 14 | plane << 10 | index


def container(usids: Sequence[int]) -> int:
    """The IPv6 address that holds the block, then these uSIDs."""
    address = _BLOCK
    for position, sid in enumerate(usids, 1):
        address |= sid << (128 - BLOCK_BITS - SID_BITS * position)
    return address


def host_address(host: int) -> IPv6Address:
    """A host has one address across all planes."""
    return IPv6Address(_HOSTS + host)


@functools.cache
def packed_address(host: int) -> bytes:
    return host_address(host).packed


def host_number(address: IPv6Address) -> int:
    return int(address) - _HOSTS


@functools.lru_cache(2**14)
def host_at(packed: bytes) -> int:
    return int.from_bytes(packed) - _HOSTS


def mac(role: Role, plane: int, index: int) -> int:
    """A switch's MAC address or, with DOWNLINK and a host's number, that host's on one plane."""
    return 0x02 << 40 | role << 32 | plane << 24 | index
