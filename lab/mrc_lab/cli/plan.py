"""Sizes and prices networks."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mrc_lab.cli.options import AsJson

commands = typer.Typer()

_MAX_WALKS = 100_000


@commands.command()
def plan(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A fabric, a scenario, or these options as keys."),
    ] = None,
    radix: Annotated[
        int | None, Option(metavar="N", help="A switch's ports, at the plane's rate.")
    ] = None,
    planes: Annotated[int | None, Option(metavar="N", help="1 unless given.")] = None,
    tiers: Annotated[int | None, Option(metavar="N", help="2 unless given.")] = None,
    endpoints: Annotated[
        int | None, Option(metavar="N", help="NICs to connect. By default, the most that fit.")
    ] = None,
    oversubscription: Annotated[
        str | None, Option(metavar="RATIO", help="At T0, such as 3 or 3:1.")
    ] = None,
    one_plane_per_nic: Annotated[
        bool, Option("--one-plane-per-nic", help="Each NIC sits on one plane, as at DeepSeek.")
    ] = False,
    switch_capacity: Annotated[
        str | None, Option(metavar="RATE", help="Such as 51.2T, in place of --radix.")
    ] = None,
    nic_capacity: Annotated[
        str | None, Option(metavar="RATE", help="Over all its ports. 800G unless given.")
    ] = None,
    link_rate: Annotated[
        str | None, Option(metavar="RATE", help="Of one port, in place of --nic-capacity.")
    ] = None,
    ports: Annotated[
        list[str] | None,
        Option(
            metavar="SPEC",
            help="In place of --radix, once for each tier from T0 up: "
            "down=128x200G,spare=8,up=60x400G.",
        ),
    ] = None,
    switch_price: Annotated[float | None, Option(metavar="PRICE", help="Of a switch.")] = None,
    link_price: Annotated[
        float | None, Option(metavar="PRICE", help="Of a link between switches.")
    ] = None,
    optic_price: Annotated[float | None, Option(metavar="PRICE", help="Of an 800G optic.")] = None,
    nic_price: Annotated[float | None, Option(metavar="PRICE", help="Of a NIC.")] = None,
    tables: Annotated[
        str | None, Option(metavar="SWITCH", help="Print this switch's tables as P4Runtime text.")
    ] = None,
    attach: Annotated[
        str | None, Option(metavar="PORTS", help="For --tables: only these, such as 1,300-512.")
    ] = None,
    cabling: Annotated[
        Path | None, Option(metavar="FILE", help="Write every cable as CSV; - prints it.")
    ] = None,
    only_plane: Annotated[
        int | None, Option(metavar="N", help="For --cabling: only this plane's cables.")
    ] = None,
    walk: Annotated[
        int | None,
        Option(metavar="N", min=1, max=_MAX_WALKS, help="Send frames along N random paths, in P4."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="For --walk. 1 unless given.")] = None,
    as_json: AsJson = False,
) -> None:
    """Size and price a multi-plane network, or export its tables and cabling."""
    from mrc_fabric import InputError
    from mrc_fabric.plan.fabrics import fabric_of
    from mrc_lab.cli import output, plan_exports, plan_view
    from mrc_lab.planning.request import make_plan, parse_ports

    options = {
        "radix": radix,
        "planes": planes,
        "tiers": tiers,
        "endpoints": endpoints,
        "oversubscription": oversubscription,
        "one_plane_per_nic": one_plane_per_nic or None,
        "switch_capacity": switch_capacity,
        "nic_capacity": nic_capacity,
        "link_rate": link_rate,
        "ports": [parse_ports(tier) for tier in ports] if ports else None,
        "switch_price": switch_price,
        "link_price": link_price,
        "optic_price": optic_price,
        "nic_price": nic_price,
    }
    for detail, subject, rule in (
        (attach, tables, "--attach goes with --tables"),
        (only_plane, cabling, "--only-plane goes with --cabling"),
        (seed, walk, "--seed goes with --walk"),
    ):
        if detail is not None and subject is None:
            raise InputError(rule)
    prints_csv = cabling == Path("-")
    if (tables is not None) + prints_csv + (as_json or walk is not None) > 1:
        raise InputError("--tables and `--cabling -` each need standard output to themselves")
    if file and cabling and cabling.resolve() == file.resolve():
        raise InputError(f"--cabling would overwrite {file}")

    planned, fabric = make_plan(file, {k: v for k, v in options.items() if v is not None})
    if tables is not None:
        plan_exports.print_tables(fabric or fabric_of(planned.network), tables, attach)
    if cabling:
        plan_exports.write_cabling(fabric or fabric_of(planned.network), cabling, only_plane)
    if tables is not None or prints_csv:
        return
    walked = None
    if walk:
        fabric = fabric or fabric_of(planned.network)
        walked = plan_exports.walk_paths(fabric, walk, 1 if seed is None else seed)
    if as_json:
        output.print_json(planned.to_json() | ({"walk": walked._asdict()} if walked else {}))
    else:
        plan_view.print_plan(planned, walked)
    raise typer.Exit(1 if walked and walked.problems else 0)
