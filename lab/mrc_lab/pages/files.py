"""Where a page is saved."""

import os
import tempfile
from pathlib import Path

from mrc_fabric import InputError
from mrc_lab.replacing import replacing


def check_writable(path: Path) -> None:
    """Raises InputError, and changes nothing. Call it before the work that the page will show."""
    try:
        existed = os.path.lexists(path)
        if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{path} is not an HTML file, so a report will not replace it")
        if not path.is_fifo():  # Opening one would end its reader.
            path.open("ab").close()
        if not existed:
            path.unlink()
        elif path.is_file():  # The new one is written beside it first.
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from None


def write_page(path: Path, html: str) -> None:
    with replacing(path) as file:
        file.write(html)
