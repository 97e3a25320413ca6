"""`mrc plan`: sizes and prices networks, and exports their tables and cabling."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from mrc_lab.cli import output
from mrc_lab.cli.options import AsJson

if TYPE_CHECKING:
    from mrc_fabric import Fabric
    from mrc_fabric.plan.network import Network
    from mrc_fabric.plan.plan import Plan
    from mrc_lab.studies.plan_tables import Walked

commands = typer.Typer()

_MAX_WALKS = 100_000

_SPREADSHEET_ROWS = 2**20

_PROBLEMS_SHOWN = 10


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
    from mrc_lab.replacing import is_standard_output
    from mrc_lab.studies.planning import make_plan, parse_ports, write_cabling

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
    prints_csv = cabling is not None and (cabling == Path("-") or is_standard_output(cabling))
    if (tables is not None) + prints_csv + (as_json or walk is not None) > 1:
        raise InputError("--tables and `--cabling -` each need standard output to themselves")
    if file and cabling and cabling.resolve() == file.resolve():
        raise InputError(f"--cabling would overwrite {file}")

    planned, fabric = make_plan(file, {k: v for k, v in options.items() if v is not None})
    if tables is not None:
        _print_tables(fabric or fabric_of(planned.network), tables, attach)
    if cabling:
        rows = write_cabling(fabric or fabric_of(planned.network), cabling, only_plane)
        if not prints_csv:
            output.notice(f"wrote {rows:,} cables to {cabling}")
        if rows >= _SPREADSHEET_ROWS:
            output.notice(f"note: a spreadsheet shows {_SPREADSHEET_ROWS:,} rows; see --only-plane")
    if tables is not None or prints_csv:
        return
    walked = None
    if walk:
        fabric = fabric or fabric_of(planned.network)
        walked = _walk(fabric, walk, 1 if seed is None else seed)
    if as_json:
        output.print_json(planned.to_json() | ({"walk": walked._asdict()} if walked else {}))
    else:
        _print_plan(planned, walked)
    raise typer.Exit(1 if walked and walked.problems else 0)


def _print_tables(fabric: "Fabric", switch: str, ports: str | None) -> None:
    from mrc_lab.studies.plan_tables import tables_text

    text, note = tables_text(fabric, switch, ports)
    if note:
        output.notice(f"note: {note}")
    print(text)


def _walk(fabric: "Fabric", count: int, seed: int) -> "Walked":
    from mrc_lab.studies.plan_tables import EmbeddedForwarder, Walked, random_walks, walk_all

    walks = random_walks(fabric, count, Random(seed))
    total = sum(len(walk.route.switches) for walk in walks)
    with output.progress("hops", total, in_bytes=False) as show:
        for hops in accumulate(walk_all(fabric, walks, EmbeddedForwarder(fabric))):
            show(hops)
    return Walked.of(walks)


def _print_plan(plan: "Plan", walked: "Walked | None") -> None:
    networks = [plan.network, *filter(None, [plan.alternative])]
    _print_figures(networks)
    if plan.alternative:
        shares = ", ".join(f"{_ratio(share)} of the {name}" for name, share in plan.ratios.items())
        print(f"\nPer endpoint, against {_shape(plan.alternative)}: {shares}.")
    print()
    _print_tiers(plan)
    print()
    _print_failures(networks)
    if plan.notes or walked:
        print()
    for note in plan.notes:
        print(f"note: {note}")
    if walked:
        for problem in walked.problems[:_PROBLEMS_SHOWN]:
            print(problem)
        print(
            f"{'FAILED' if walked.problems else 'ok'}: {walked.arrived:,} of {walked.paths:,} "
            f"frames reached the right host, through {walked.switches:,} switches"
        )


def _print_figures(networks: "Sequence[Network]") -> None:
    from mrc_fabric.plan.network import Network
    from mrc_fabric.units import format_rate

    figures: dict[str, Callable[[Network], str | float | None]] = {
        "switch ports": lambda n: n.radix and f"{n.radix} x {format_rate(n.design.port_rate)}",
        "NIC ports": lambda n: f"{n.design.ports_per_nic} x {format_rate(n.design.port_rate)}",
        "oversubscription": lambda n: f"{n.oversubscription:.4g}:1",
        "endpoints": lambda n: n.endpoints,
        "switches": lambda n: n.switches,
        "links, switch to switch": lambda n: n.links,
        "links to hosts": lambda n: n.host_links,
        "optics, as 800G": lambda n: n.optics,
        "switches on the longest path": lambda n: n.hops,
        "paths, farthest endpoints": lambda n: n.paths,
        "price": lambda n: n.price,
        "price per endpoint": lambda n: n.price and n.price / n.endpoints,
    }
    rows = {name: [figure(network) for network in networks] for name, figure in figures.items()}
    output.print_table(
        ("", *map(_shape, networks)),
        ((name, *map(_cell, row)) for name, row in rows.items() if set(row) != {None}),
    )


def _print_tiers(plan: "Plan") -> None:
    from mrc_fabric.units import format_rate

    tiers, planes = plan.network.tiers, plan.network.design.planes
    rows: dict[str, Sequence[str | float | None]] = {
        "switches": [planes * tier.switches for tier in tiers],
        "ports down": [f"{tier.down} x {format_rate(tier.ports.down.rate)}" for tier in tiers],
        "ports up": [f"{t.up} x {format_rate(t.up_rate)}" if t.up else None for t in tiers],
    }
    if any(tier.ports.spare for tier in tiers):
        rows["spare ports"] = [tier.ports.spare for tier in tiers]
    if any(tier.parallel > 1 for tier in tiers):
        rows["links to each switch below"] = [None, *(tier.parallel for tier in tiers[1:])]
    for table in dict.fromkeys(table for sizes in plan.tables for table in sizes):
        rows[f"entries in {output.printable(table)}"] = [
            sizes.get(table, 0) for sizes in plan.tables
        ]
    output.print_table(
        ("", *(f"T{number}" for number in range(len(tiers)))),
        ((name, *map(_cell, row)) for name, row in rows.items()),
    )


def _print_failures(networks: "Sequence[Network]") -> None:
    columns = [{failure.part: failure for failure in network.failures} for network in networks]
    rows = []
    for part in max(columns, key=len):
        row = [part]
        for failure in (column.get(part) for column in columns):
            if failure is None:
                row.append("-")
                continue
            in_plane = f" ({_percent(failure.share_of_plane)} of a plane)"
            row.append(
                f"{_percent(failure.share)}{in_plane * (failure.share < failure.share_of_plane)} "
                f"for {failure.endpoints:,} NIC{'s' * (failure.endpoints > 1)}"
            )
        rows.append(row)
    output.print_table(("capacity lost with one", *map(_shape, networks)), rows)


def _shape(network: "Network") -> str:
    planes, tiers = network.design.planes, len(network.tiers)
    return f"{planes} plane{'s' * (planes > 1)} of {tiers} tier{'s' * (tiers > 1)}"


def _cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _ratio(share: float) -> str:
    from fractions import Fraction

    fraction = Fraction(share).limit_denominator(10)
    exact = fraction.denominator > 1 and abs(fraction - share) < 1e-9
    return str(fraction) if exact else f"{share:.0%}"
