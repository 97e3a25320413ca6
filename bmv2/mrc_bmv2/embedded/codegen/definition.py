"""Helpers for reading a program's definition, which is BMv2's JSON."""

from typing import Any

from mrc_fabric import InputError

Json = dict[str, Any]

MAX_FIELD_BITS = 2**16


class Unsupported(InputError):
    def __init__(self, what: str) -> None:
        printable = what if what.isprintable() else ascii(what)
        super().__init__(f"the embedded switch does not support {printable}")


def is_fixed(table: Json) -> bool:
    """Whether it always runs one action. p4c wraps plain statements in tables like this."""
    return not table["key"] and bool(table.get("default_entry", {}).get("action_entry_const"))


def hexstr(text: str) -> int:
    return int(text, 16)


def padded(width: int) -> int:
    """Rounds a width up to whole bytes, as BMv2 does for each field of a table or parser key."""
    return (width + 7) // 8 * 8


def mask(width: int) -> int:
    return (1 << width) - 1
