"""The `mrc` command: however it ends, the user gets one line and an exit status."""

import io
import os
import signal
import sys

_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    """Exit status: 0 done, 1 it ran and failed, 2 bad input or a missing prerequisite."""
    for ending in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
        if signal.getsignal(ending) != signal.SIG_IGN:  # As under nohup.
            signal.signal(ending, lambda number, _: sys.exit(128 + number))  # Runs the clean-ups.
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # A result is not lost to a locale.
    try:
        _run()
    except BaseException as error:
        is_done = isinstance(error, SystemExit) and not error.code
        if not is_done and _comes_from_ctrl_c(error):
            print("mrc: interrupted", file=sys.stderr)
            sys.exit(_INTERRUPTED)
        if not isinstance(error, Exception):
            raise
        from mrc_fabric.errors import InputError, MrcError, describe_os_error

        if not isinstance(error, MrcError | OSError | MemoryError):
            raise
        message = describe_os_error(error) if isinstance(error, OSError) else str(error)
        print(f"mrc: {message or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _run() -> None:
    from mrc_lab.cli.app import app  # Here, so that Ctrl-C during the imports is caught too.

    try:
        app(prog_name="mrc")
    finally:
        _flush_output()


def _flush_output() -> None:
    """Left until Python exits, a failure would come as a traceback."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # The reader has seen enough.
            raise OSError(error.errno, error.strerror, "standard output") from None


def _comes_from_ctrl_c(error: BaseException | None) -> bool:
    """Typer turns it into an exit, and a library that is being imported into anything at all."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None
