"""Writes protobuf's wire format straight from dictionaries.

p4runtime's stubs need protobuf 3.20, which runs as pure Python here. Building its message objects
costs about twenty times as much as this, and a large read would outlast a client's deadline.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Fields = dict[str, Any]

_VARINT, _LENGTH_DELIMITED = 0, 2
_ONE_BYTE = [bytes([number]) for number in range(128)]


class _Field(NamedTuple):
    tag: bytes
    message_type: Any
    has_presence: bool  # Only such a field is written when it holds zero or nothing.


def encode(message_type: Any, fields: Mapping[str, Any]) -> bytes:
    """Takes a descriptor. A value is a number, bytes, a dictionary, a list of these, or None.

    A message that is already serialised may be given as its bytes.
    """
    declared, parts = _fields(message_type), []
    for name, given in fields.items():
        tag, inner_type, has_presence = declared[name]
        for value in given if type(given) is list else (given,):
            if value is None or not (value or has_presence):
                continue
            if isinstance(value, int):
                parts += [tag, _varint(value)]
            else:
                content = encode(inner_type, value) if type(value) is dict else value
                parts += [tag, _varint(len(content)), content]
    return b"".join(parts)


@functools.cache
def bytes_field(message_type: Any, name: str) -> Callable[[bytes], bytes]:
    """Returns an encoder of one field, for loops in which even `encode` costs too much."""
    tag = _fields(message_type)[name].tag
    short = [tag + length for length in _ONE_BYTE]
    return lambda value: (short[n] if (n := len(value)) < 128 else tag + _varint(n)) + value


def number_field(message_type: Any, name: str) -> Callable[[int], bytes]:
    tag = _fields(message_type)[name].tag
    return lambda value: tag + _varint(value) if value else b""


def shortest(number: int) -> bytes:
    """Returns P4Runtime's canonical byte string for an unsigned number."""
    return number.to_bytes((number.bit_length() + 7) // 8 or 1)


@functools.cache
def _fields(message_type: Any) -> dict[str, _Field]:
    fields = {}
    for field in message_type.fields:
        is_delimited = field.type in (field.TYPE_MESSAGE, field.TYPE_BYTES, field.TYPE_STRING)
        tag = _varint(field.number << 3 | (_LENGTH_DELIMITED if is_delimited else _VARINT))
        has_presence = bool(field.message_type or field.containing_oneof)
        fields[field.name] = _Field(tag, field.message_type, has_presence)
    return fields


def _varint(number: int) -> bytes:
    if 0 <= number < 128:
        return _ONE_BYTE[number]
    number %= 2**64
    groups = []
    while number > 127:
        groups.append(number & 127 | 128)
        number >>= 7
    return bytes([*groups, number])
