"""`mrc doctor`: what this machine can run."""

import textwrap

import typer

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson

commands = typer.Typer()


@commands.command()
def doctor(as_json: AsJson = False) -> None:
    """Show what this machine can run, and how to get the rest."""
    from mrc_lab.engines.choice import ENGINES, choose_engine, unavailable_reason
    from mrc_lab.ops.doctor import examine

    checks = examine()
    usable = {engine: unavailable_reason(engine) is None for engine in ENGINES}
    auto = choose_engine("auto")
    if as_json:
        output.print_json(
            {"checks": [c.to_json() for c in checks], "engines": usable, "auto": auto.engine}
        )
        return
    for check in checks:
        print(f"{'ok' if check.ok else 'NO':<4}{check.name:<16}{check.finding}")
        if check.hint:
            print(textwrap.indent(textwrap.fill(check.hint, 80, break_on_hyphens=False), " " * 20))
    print(f"\nengines here: {', '.join(engine for engine in usable if usable[engine])}")
    print(f"auto takes {auto}")
