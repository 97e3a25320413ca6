"""Commands that read and tune the switches of a running lab."""

from typing import Annotated, Any

import typer
from typer import Option

from mrc_lab.cli.lifecycle import attach
from mrc_lab.cli.options import AsJson, LabName

commands = typer.Typer()


@commands.command()
def counters(
    switches: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SWITCH]...", help="Show each queue of these switches."),
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Keep reading, until Ctrl-C.")] = False,
    interval: Annotated[
        float, Option(min=0.1, max=3600, metavar="SECONDS", help="For --watch.")
    ] = 1,
    name: LabName = "default",
    as_json: AsJson = False,
) -> None:
    """Show the switches' P4 counters."""
    from mrc_lab.cli.counter_view import show_counters

    raise typer.Exit(
        0
        if show_counters(attach(name), switches or [], interval if watch else None, as_json)
        else 1
    )


@commands.command()
def trim(
    enabled: Annotated[bool | None, Option("--on/--off", help="Turn trimming on or off.")] = None,
    size: Annotated[
        str | None, Option(metavar="BYTES", help="Of a trimmed frame, without FCS.")
    ] = None,
    dscp: Annotated[
        str | None, Option(metavar="N|auto", help="The mark; auto gives the last hop its own.")
    ] = None,
    queue: Annotated[int | None, Option(metavar="1-7", help="The trim queue.")] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME", help="Trim only: trimmable, trimmable_retx."),
    ] = None,
    threshold: Annotated[
        str | None, Option(metavar="BYTES|auto", help="The queue depth at which to trim.")
    ] = None,
    retransmit_threshold: Annotated[
        str | None, Option(metavar="BYTES|auto", help="The same, for retransmissions.")
    ] = None,
    rewrite_length: Annotated[
        bool | None, Option("--rewrite-length/--keep-length", help="The outer IP length.")
    ] = None,
    max_share: Annotated[
        str | None, Option(metavar="SHARE", help="Of a port, for trimmed packets.")
    ] = None,
    ecn: Annotated[
        str | None, Option(metavar="MIN..MAX|auto|off", help="The ECN ramp, in bytes.")
    ] = None,
    opt_out: Annotated[
        list[str] | None, Option(metavar="SOURCE", help="Never trim from this host or prefix.")
    ] = None,
    switch: Annotated[str | None, Option(metavar="GLOB", help="Only on these switches.")] = None,
    to: Annotated[
        str | None, Option(metavar="GLOB", help="Only on ports to these neighbours.")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", help="Only on this port.")] = None,
    clear: Annotated[
        bool, Option("--clear-exceptions", help="Remove per-port settings and opt-outs.")
    ] = False,
    name: LabName = "default",
    as_json: AsJson = False,
) -> None:
    """Show or change trimming and ECN, with traffic running."""
    lab = attach(name)
    from mrc_lab import tuning
    from mrc_lab.cli import output, status_view

    changes = _given(
        enabled=enabled,
        size=size,
        dscp=dscp,
        queue=queue,
        classes=classes or None,
        threshold=threshold,
        retransmit_threshold=retransmit_threshold,
        rewrite_length=rewrite_length,
        max_share=max_share,
    )
    fabric = (
        tuning.changed(lab.fabric, {"ports": [], "opt_out": []}, None, {}) if clear else lab.fabric
    )
    if opt_out:
        changes["opt_out"] = [
            *fabric.trimming.to_json()["opt_out"],
            *({"from": source} for source in opt_out),
        ]
    scope = _given(switch=switch, to=to, port=port)
    tuned = tuning.Tuned(fabric, 0, {})
    if changes or scope or clear or ecn is not None:
        tuned = tuning.tune(lab, tuning.changed(fabric, changes, _ramp(ecn), scope))

    if as_json:
        settings = {"trimming": tuned.fabric.trimming.to_json(), "ecn": tuned.fabric.ecn.to_json()}
        depths = status_view.depths(tuned.fabric)._asdict()
        output.print_json(
            settings | {"depths": depths, "writes": tuned.writes, "problems": tuned.problems}
        )
    else:
        print(
            "\n".join(
                f"{label:<11}{text}" for label, text in status_view.trimming_in_full(tuned.fabric)
            )
        )
        if tuned.writes:
            print(f"{'applied':<11}{tuned.writes} table writes")
    for problem in tuned.problems.values():
        output.notice(f"mrc: not applied yet: {problem}")
    raise typer.Exit(1 if tuned.problems else 0)


def _given(**options: object) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _ramp(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    if text in ("auto", "off"):
        return {"enabled": text == "auto"}
    low, _, high = text.partition("..")
    return {"min_depth": low, "max_depth": high or low}
