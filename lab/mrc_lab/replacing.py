"""The one way in which an output file is written: whole or not at all."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

from mrc_fabric import InputError, MrcError
from mrc_lab.waiting import wait_for

_READER_SECONDS = 30
_MOST_LINKS = 40
_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@contextmanager
def replacing(path: Path, mode: Literal["w", "wb"] = "w") -> Iterator[IO[Any]]:
    """Yields a file that takes the place of `path` if the block ends well. Text is UTF-8.

    The old file's mode and owner are kept, and a symbolic link is followed. Pipes, devices and open
    descriptors such as /dev/stdout are written to directly. Raises InputError if it is unwritable.
    """
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    try:
        with ExitStack() as stack:
            with _refusing(path):
                if _is_stream(path):
                    stack.callback(os.close, descriptor := _open_stream(path))
                else:
                    descriptor = stack.enter_context(_draft(path))
            with open(descriptor, mode, closefd=False, **(text if mode == "w" else {})) as file:
                yield file
    except OSError as error:
        if error.errno not in _DISK_ERRORS:
            raise
        raise MrcError(f"cannot write {path}: {error.strerror}") from None


def check_replaceable(path: Path) -> None:
    """Raises as `replacing` would, and changes nothing. Call it before the work is done."""
    with _refusing(path):
        if not _is_stream(path):
            with _draft(path, keep=False):
                pass


def is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(1))
    return False


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """Raises OSError for a folder, and for a file that is read-only, even if root could write."""
    try:
        kind = path.stat().st_mode
    except FileNotFoundError:
        return False
    if _descriptor(path) is not None:
        return True
    if stat.S_ISDIR(kind):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not (kind & 0o222 and os.access(path, os.W_OK)):
        raise OSError(errno.EACCES, "it is read-only")
    return not stat.S_ISREG(kind)


def _descriptor(path: Path) -> int | None:
    """The descriptor of this process that the path names. Opening it anew would undo a `>>`."""
    if is_standard_output(path):
        return 1
    for _ in range(_MOST_LINKS):
        if path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _open_stream(path: Path) -> int:
    if (descriptor := _descriptor(path)) is not None:
        return os.dup(descriptor)
    opened = []

    def has_opened() -> bool:
        try:
            opened.append(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
        except OSError as error:
            if error.errno != errno.ENXIO or not path.is_fifo():
                raise
        return bool(opened)

    if not wait_for(has_opened, _READER_SECONDS):
        raise OSError(errno.ENXIO, f"nothing opened this pipe for reading in {_READER_SECONDS} s")
    os.set_blocking(opened[0], True)
    return opened[0]


@contextmanager
def _draft(path: Path, *, keep: bool = True) -> Iterator[int]:
    """Where the system allows, the draft has no name until it is whole, so no crash leaves it."""
    final = path.resolve()
    draft = final.with_name(f".mrc-{os.urandom(6).hex()}.partial")
    old = final.stat() if final.exists() else None
    mode = 0o600 if old else 0o666
    try:
        descriptor = os.open(final.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    except (OSError, AttributeError):
        descriptor = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode)
    try:
        yield descriptor
        if keep and old:
            for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(OSError):  # Only root may give a file away.
                    os.fchown(descriptor, *owner)
            os.fchmod(descriptor, old.st_mode & 0o777)
            os.fsync(descriptor)  # Or a power cut could lose both the old and the new.
        if keep:
            if not draft.exists():  # Passing any `src_dir_fd` makes Python follow the link.
                os.link(f"/proc/self/fd/{descriptor}", draft, src_dir_fd=descriptor)
            draft.replace(final)
    finally:
        os.close(descriptor)
        draft.unlink(missing_ok=True)
