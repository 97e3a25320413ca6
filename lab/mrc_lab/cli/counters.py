"""`mrc counters`: the switches' counters, once or again and again."""

import json
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson, LabName, attach

if TYPE_CHECKING:
    from mrc_controller.counters import SwitchCounters
    from mrc_fabric import Fabric
    from mrc_lab import Lab

commands = typer.Typer()

_CLEAR_SCREEN = "\x1b[H\x1b[2J"

_Switches = Mapping[str, "SwitchCounters"]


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

    raise typer.Exit(
        0
        if _show_counters(attach(name), switches or [], interval if watch else None, as_json)
        else 1
    )


def _show_counters(lab: "Lab", chosen: list[str], interval: float | None, as_json: bool) -> bool:
    """Returns whether every switch could be read. With an interval, runs until Ctrl-C."""

    switches = [
        lab.fabric.topology.find_switch(name) for name in chosen
    ] or lab.fabric.topology.switches

    def show() -> bool:
        outcome = lab.request(
            "controller", "counters", switches=[s.name for s in switches], others=True
        )
        reading = {"switches": outcome["results"], "problems": outcome["problems"]}
        if not as_json:
            if interval:
                print(f"{_CLEAR_SCREEN if sys.stdout.isatty() else ''}{time.strftime('%X')}")
            _print_counters(lab.fabric, reading["switches"], by_queue=bool(chosen))
        elif interval:
            print(json.dumps({"time": time.time(), **reading}))
        else:
            output.print_json(reading)
        sys.stdout.flush()
        for problem in reading["problems"].values():
            output.notice(f"mrc: {problem}")
        return not reading["problems"]

    if interval is None:
        return show()
    with suppress(KeyboardInterrupt):
        while True:
            next_at = time.monotonic() + interval
            show()
            time.sleep(max(0, next_at - time.monotonic()))
    return True


def _print_counters(fabric: "Fabric", switches: _Switches, *, by_queue: bool) -> None:
    from mrc_controller.counters import QUEUE_COUNTERS

    figures = *QUEUE_COUNTERS, "depth", "high_water"
    if by_queue:
        output.print_table(
            ("switch", "port", "to", "queue", *figures), _queue_rows(fabric, switches), labels=4
        )
    else:
        rows = [(name, *_figures({name: counters})) for name, counters in switches.items()]
        output.print_table(("switch", *figures), [*rows, ("all", *_figures(switches))])
    for name, counters in switches.items():
        if drops := [f"{count} {reason}" for reason, count in counters["drops"].items() if count]:
            print(f"{name} discarded before any queue: {', '.join(drops)}")
    # Every switch has a SID counter, which would only repeat the summary.
    others = [
        (name, output.printable(cell["counter"]), cell["cell"], cell["packets"], cell["bytes"])
        for name, counters in switches.items()
        for cell in counters.get("others", [])
        if by_queue or cell["counter"] != "sid_hits"
    ]
    if others:
        print()
        output.print_table(("switch", "counter", "cell", "packets", "bytes"), others, labels=3)


def _figures(switches: _Switches) -> list[int]:
    from mrc_controller.counters import QUEUE_COUNTERS

    queues = [queue for counters in switches.values() for queue in counters["queues"]]
    sums = [sum(queue["packets"][name] for queue in queues) for name in QUEUE_COUNTERS]
    return [
        *sums,
        sum(q["depth"] for q in queues),
        max((q["high_water"] for q in queues), default=0),
    ]


def _queue_rows(fabric: "Fabric", switches: _Switches) -> Iterator[tuple[object, ...]]:

    for name, counters in switches.items():
        ports = fabric.topology.ports(fabric.topology.find_switch(name))
        neighbors = {port.number: port.neighbor.node for port in ports}
        for queue in counters["queues"]:
            place = (
                name,
                queue["port"],
                neighbors[queue["port"]],
                f"{queue['queue']} {queue['carries']}",
            )
            yield *place, *queue["packets"].values(), queue["depth"], queue["high_water"]
        yield name, "all", "", "", *_figures({name: counters})
