"""Gathers the commands. They import what they need when they run, so that `--help` is quick."""

import importlib

import typer

# Each module of this package with commands, in the order of the help.
_MODULES = (
    "demo",
    "run",
    "sweep",
    "paper",
    "plan",
    "up",
    "apply",
    "send",
    "exec",
    "status",
    "console",
    "counters",
    "trim",
    "fault",
    "health",
    "deny",
    "perf",
    "trace",
    "decode",
    "switch",
    "capture",
    "compose",
    "init",
    "tables",
    "ptf",
    "doctor",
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
    app.add_typer(importlib.import_module(f"{__package__}.{_module}").commands)
