"""Helpers for reading the JSON and for building lines of Python source."""

import re
from collections.abc import Iterable
from typing import Any

from mrc_fabric import InputError

Json = dict[str, Any]
Lines = list[str]


class Unsupported(InputError):
    def __init__(self, what: str) -> None:
        printable = what if what.isprintable() else ascii(what)
        super().__init__(f"the embedded switch does not support {printable}")


def block(heading: str, body: Iterable[str]) -> Lines:
    return [f"{heading}:", *([f"    {line}" for line in body] or ["    pass"])]


def branches(cases: Iterable[tuple[str, Lines]], otherwise: Lines | None = None) -> Lines:
    lines: Lines = []
    for condition, body in cases:
        lines += block(f"{'elif' if lines else 'if'} {condition}", body)
    if not lines:
        return otherwise or []
    return lines + block("else", otherwise) if otherwise else lines


def as_tuple(items: Iterable[str]) -> str:
    return "(" + "".join(f"{item}, " for item in items) + ")"


def names_in(lines: Lines) -> set[str]:
    return set(re.findall(r"[a-z]\w*", "\n".join(lines)))


def hexstr(text: str) -> int:
    return int(text, 16)


def padded(width: int) -> int:
    """Rounds a width up to whole bytes, as BMv2 does for each field of a table or parser key."""
    return (width + 7) // 8 * 8


def mask(width: int) -> int:
    return (1 << width) - 1
