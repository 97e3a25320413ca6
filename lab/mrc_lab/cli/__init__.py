"""The `mrc` command. Commands import what they need when they run, so that `--help` is quick."""

import importlib
import signal
import sys

import typer

# Each module of this package with commands, in the order of the help.
_MODULES = (
    "experiments",
    "sweep",
    "plan",
    "lifecycle",
    "status",
    "console",
    "switches",
    "faults",
    "operations",
    "perf",
    "trace",
    "decode",
    "standalone",
    "recording",
    "containers",
    "workbench",
    "machine",
)

app = typer.Typer(
    help="An MRC fabric on one machine: P4 switches that trim, and hosts that spray.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _module in _MODULES:
    app.add_typer(importlib.import_module(f"{__name__}.{_module}").commands)


def main() -> None:
    """Exit status: 0 done, 1 it ran and failed, 2 bad input or a missing prerequisite."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # Runs the clean-ups.
    try:
        app(prog_name="mrc")
    except Exception as error:
        from mrc_fabric import InputError, MrcError

        if not isinstance(error, MrcError | OSError | MemoryError):
            raise
        print(f"mrc: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
