"""Writes a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from mrc_fabric import InputError


@contextmanager
def replacing(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """What `path` held stays until the block ends well. Raises InputError if it is not writable."""
    try:
        special = path.exists() and not path.is_file()  # A pipe or a device; a folder fails below.
        final = path if special else path.resolve()
        draft = path if special else final.with_name(f".mrc-{os.urandom(6).hex()}.partial")
        file = draft.open("w", encoding=encoding, errors="backslashreplace", newline="")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        with file:
            yield file
        if not special:
            draft.replace(final)
    finally:
        if not special:
            draft.unlink(missing_ok=True)
