"""The page's frame, and the HTML of each panel in it."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from mrc_fabric import Fabric, topology
from mrc_lab import pages
from mrc_lab.console.monitor import USUAL_SECONDS, Snapshot, describe_trimming
from mrc_lab.console.readings import WINDOW_SECONDS, HostState, Pair
from mrc_lab.console.transfers import Transfer
from mrc_lab.ops.health import Finding
from mrc_lab.pages import Axis, Chart, Figure, Markup, count, percent, rate, tag
from mrc_lab.pages.charts import timeline_charts
from mrc_lab.pages.layout import Tone, asset, join
from mrc_lab.pages.planes import (
    Direction,
    FabricView,
    describe_fabric,
    draw_planes,
    faulty_parts,
    trim_threshold,
)
from mrc_lab.timeline import Series
from mrc_lab.timeline.recording import OTHERS

_MOST_FAULTS = 12
_OLD_SECONDS = 6
_TIME = Axis(
    lambda ago: f"{ago:g} s" if ago else "now",
    low=-WINDOW_SECONDS,
    high=0,
    ticks=range(-WINDOW_SECONDS, 1, 20),
)
_TONES: dict[str, Tone] = {
    "running": "muted",
    "intact": "good",
    "stopped": "muted",
    "failed": "bad",
}

_MOST_PAIRS = 16
_MOST_FINDINGS = 8
_STATES = {"GOOD": "good", "SKIP": "skipped", "ASSUMED_BAD": "assumed bad", "DENIED": "denied"}

_SECONDS_OF_TRAFFIC = 30
_LARGEST_DEFAULT_MIB = 256


def frame(name: str) -> str:
    """The page before its first news. The script fills each panel by its id."""

    def panel(name: str, element: str = "div") -> Markup:
        return tag(element, id=name)

    views = tag(
        "div",
        panel("figures"),
        panel("goodput"),
        pages.card("Planes", panel("planes"), note="click a link or a switch to aim a fault at it"),
        panel("charts"),
    )
    side = tag(
        "fieldset",
        pages.card("Traffic", panel("traffic-form"), panel("transfers")),
        pages.card("Faults", panel("fault-form"), panel("faults")),
        pages.card("Trimming", trim_form(), note=panel("trimming", "span")),
        pages.card("Prober", panel("prober"), note="each host's latest probes"),
        pages.card("Paths", panel("paths"), note="a square for each, by plane"),
        id="side",
    )
    return pages.page(
        f"lab {name}",
        tag("p", id="banner", class_="notes", role="alert", hidden=""),
        tag("div", views, side, id="live", hidden=""),
        tag("output", id="outcome", hidden=""),
        subtitle=join(
            [
                tag("span", id="state"),
                panel("about", "span"),
                panel("pace", "span"),
                tag("a", "metrics", href="metrics"),
            ]
        ),
        style=asset("console.css", __package__),
        script=asset("console.js", __package__),
    )


def render(now: Snapshot) -> dict[str, Markup | str]:
    """By the id of its place in the frame."""
    goodput, by_plane, *queues = timeline_charts(now.timeline, _TIME, now.marks)
    by_plane = replace(by_plane, note="payload to hosts", y=goodput.y, short_labels=False)
    return {
        "about": join([f"{now.engine} · {describe_fabric(now.fabric)}"]),
        "pace": join([f"every {now.period:g} s, to spare the CPU"] * (now.period > USUAL_SECONDS)),
        "figures": pages.figures(_headlines(now)),
        "goodput": _by_host(goodput, now).card(),
        "planes": _planes(now),
        "charts": pages.grid(*(chart.card() for chart in (by_plane, *queues))),
        "traffic-form": traffic_form(now.fabric),
        "transfers": tag("ul", *map(_transfer, now.transfers), class_="rows"),
        "fault-form": fault_form(now.fabric),
        "faults": _faults(now),
        "trimming": join([describe_trimming(now.fabric)]),
        "prober": prober_panel(now.hosts),
        "paths": paths_panel(now.hosts),
    }


def _headlines(now: Snapshot) -> list[Figure]:
    ways = now.directions.values()
    ends, busiest = max(
        now.directions.items(), key=lambda item: item[1].load, default=((), Direction())
    )
    trimmed, dropped = sum(way.trimmed for way in ways), sum(way.dropped for way in ways)
    paths = path_counts(now.hosts)
    bad = paths["assumed bad"]
    goodput = sum(_latest(now.timeline.goodput).values()) if busiest.load else 0
    where = " → ".join(ends) if busiest.load else "idle"
    where = f"{now.starved} is short of CPU" if now.starved else where
    trims = now.fabric.trimming.enabled and now.fabric.transport_spec.trims
    limit = f"trims at {_trim_depth(now):.0f}" if trims else "no trimming"
    queues = [
        Figure("Deepest queue", str(max((w.depth for w in ways), default=0)), f"packets; {limit}"),
        Figure("ECN-marked", f"{count(round(sum(way.ecn_marked for way in ways)))}/s", "packets"),
        Figure("Trimmed", f"{count(round(trimmed))}/s", f"{count(round(dropped))}/s dropped"),
    ]
    if now.queue_age > _OLD_SECONDS:
        queues = [f._replace(detail=f"{now.queue_age:.0f} s ago", tone="muted") for f in queues]
    return [
        Figure("Goodput", rate(goodput), "to all hosts"),
        Figure("Busiest link", f"{busiest.load:.0%}", where, "warn" if now.starved else None),
        *queues,
        Figure(
            "Usable paths",
            f"{paths['good'] + paths['skipped']} of {paths.total()}" if paths else "—",
            f"{bad} assumed bad" if paths else "none to show",
            "bad" if bad else None,
        ),
    ]


def _by_host(goodput: Chart, now: Snapshot) -> Chart:
    """A host keeps its colour as others come and go."""
    latest = _latest(now.timeline.goodput)
    lines = [
        line._replace(
            name=f"to {line.name}",
            figure=rate(latest[line.name]),
            color="muted"
            if line.name == OTHERS
            else f"c{now.fabric.topology.find_host(line.name) % 8}",
        )
        for line in goodput.lines
    ]
    note = "payload reaching each host, stacked"
    y = replace(goodput.y, at_least=now.fabric.planes * now.fabric.link_rate)
    return replace(
        goodput, lines=lines, note=note, height=160, steady=True, x=replace(_TIME, ticks=None), y=y
    )


def _planes(now: Snapshot) -> Markup:
    faulty = dict.fromkeys(now.problems, "not answering")
    faulty |= faulty_parts(now.fabric, now.faults.values())
    view = FabricView(now.directions, faulty, _trim_depth(now), "/s")
    carried = _latest(now.timeline.plane_load)
    busy = sum(carried.values()) if any(way.load for way in now.directions.values()) else 0
    captions = [percent(round(n / busy, 2)) if busy else "idle" for n in carried.values()]
    return draw_planes(now.fabric, view, captions)


def _transfer(transfer: Transfer) -> Markup:
    senders = transfer.senders
    source = senders[0] if len(senders) == 1 else f"{len(senders)} hosts"
    goodput = rate(8 * transfer.delivered / transfer.seconds) if transfer.seconds else ""
    state = pages.badge(transfer.state, _TONES[transfer.state])
    if transfer.state == "running":
        state = pages.meter(transfer.delivered / max(transfer.size, 1))
    error = tag("p", transfer.error, class_="bad") if transfer.error else None
    return tag("li", f"{source} → {transfer.receiver}", tag("small", goodput), state, error)


def _faults(now: Snapshot) -> Markup:
    rows = [
        tag("li", str(fault), button("Clear", "clear", number=n), class_="bad")
        for n, fault in list(now.faults.items())[:_MOST_FAULTS]
    ]
    if len(now.faults) > 1:
        rows.append(tag("li", f"{len(now.faults)} faults", button("Clear all", "clear")))
    rows += [tag("li", tag("small", text)) for text in list(now.problems.values())[:_MOST_FAULTS]]
    return tag("ul", *rows, class_="rows")


def _trim_depth(now: Snapshot) -> float:
    return trim_threshold(now.fabric, real_time=True) // now.fabric.data_frame


def _latest(series: Series) -> dict[str, float]:
    return {name: values[-1] if values else 0 for name, values in series.values.items()}


def path_counts(hosts: HostState) -> Counter[str]:
    return Counter(_STATES[path["state"]] for pair in hosts.pairs for path in pair.paths)


def paths_panel(hosts: HostState) -> Markup:
    if not hosts.pairs:
        return tag("p", hosts.refusal or "Nothing has been sent yet.", class_="quiet")
    pairs, more = hosts.pairs, []
    if len(pairs) > _MOST_PAIRS:
        pairs = sorted(pairs, key=lambda pair: all(p["state"] == "GOOD" for p in pair.paths))
        more = [tag("li", f"{len(pairs) - _MOST_PAIRS} more pairs are in `mrc paths`")]
    keys = (tag("li", _square(state), state) for state in (*_STATES.values(), "spare"))
    rows = tag("div", *map(_pair, pairs[:_MOST_PAIRS]), class_="pairs")
    return rows + tag("ul", *keys, *more, class_="legend")


def prober_panel(hosts: HostState) -> Markup:
    if (health := hosts.health) is None:
        return tag("p", hosts.refusal, class_="quiet")
    rows = [_finding(finding) for finding in health.findings[:_MOST_FINDINGS]]
    rows += [tag("li", host, pages.badge("silent", "bad")) for host in health.silent_hosts]
    checked = f"{health.links - len(health.unchecked)} of {health.links} links checked"
    if len(health.findings) > _MOST_FINDINGS:
        checked += f"; {len(health.findings) - _MOST_FINDINGS} more findings"
    if not rows and len(health.unchecked) < health.links:
        rows = [tag("li", "Nothing is wrong", pages.badge("healthy", "good"))]
    return tag("ul", *rows, class_="rows") + tag("p", checked, class_="quiet")


def _finding(finding: Finding) -> Markup:
    name = f"{finding.kind} {finding.name}" + (
        f" or {finding.could_be}" if finding.could_be else ""
    )
    lost = tag("small", f"{finding.lost}/{finding.sent} lost")
    state = pages.badge(finding.state, "bad" if finding.state == "failed" else "warn")
    return tag("li", name, lost, state)


def _pair(pair: Pair) -> Markup:
    by_plane = groupby(sorted(pair.paths, key=itemgetter("plane")), itemgetter("plane"))
    planes = (tag("span", join(map(_path, paths))) for _, paths in by_plane)
    return tag("div", tag("b", f"{pair.source} → {pair.target}"), tag("div", *planes))


def _path(path: dict[str, Any]) -> Markup:
    state = "spare" if path["spare"] else _STATES[path["state"]]
    counts = ", ".join(f"{path[name]:,} {name}" for name in ("sent", "marked", "trimmed", "lost"))
    return _square(state, f"{' > '.join(path['route'])}: {state}\nEV {path['ev']:#010x}: {counts}")


def _square(state: str, title: str | None = None) -> Markup:
    return tag("i", class_=f"path {state.replace(' ', '-')}", title=title)


def button(text: str, action: str, fields: Sequence[str] = (), /, **values: object) -> Markup:
    """It posts these `values`, and those of the named fields of its form."""
    return tag(
        "button", text, data_action=action, data_fields=" ".join(fields), value=json.dumps(values)
    )


@lru_cache(1)
def traffic_form(fabric: Fabric) -> Markup:
    hosts = [topology.host_name(host) for host in range(fabric.host_count)]
    mebibytes = fabric.planes * fabric.link_rate / 8 * _SECONDS_OF_TRAFFIC / 2**20
    size = min(2 ** int(mebibytes).bit_length() // 2 or 1, _LARGEST_DEFAULT_MIB)
    return _form(
        [
            _select("From", "from", hosts, hosts[0]),
            _select("To", "to", hosts, fabric.topology.distant_host.name),
            _input("Size", "size", value=f"{size}MiB"),
        ],
        button("Transfer", "transfer", ["from", "to", "size"]),
        button("Incast", "incast", ["to", "size"]),
        button("Stop", "stop"),
    )


@lru_cache(1)
def fault_form(fabric: Fabric) -> Markup:
    links = sorted(fabric.topology.links(), key=lambda link: link.has_host)
    targets = [
        *(f"link {link.name}" for link in links),
        *(f"switch {switch.name}" for switch in fabric.topology.switches),
        *(f"plane {plane}" for plane in range(fabric.planes)),
    ]

    def fault(text: str, **values: str) -> Markup:
        return button(text, "fault", ["target", "for"], **values)

    return _form(
        [
            _select("Target", "target", targets, targets[0]),
            _input("For", "for", value="10s", placeholder="ever"),
        ],
        fault("Cut", action="down"),
        fault("Blackhole", action="blackhole"),
        fault("Lose 5%", action="loss", rate="5%"),
        fault("Reboot", action="reboot"),
    )


def trim_form() -> Markup:
    return _form(
        [_input("Threshold", "threshold", placeholder="16KiB, or auto")],
        button("Set", "trim", ["threshold"]),
        button("Off", "trim", enabled=False),
        button("On", "trim", enabled=True),
    )


def _form(fields: list[Markup], *buttons: Markup) -> Markup:
    return tag("form", *fields, tag("div", *buttons))


def _select(label: str, name: str, options: Iterable[str], chosen: str) -> Markup:
    items = (tag("option", text, selected="" if text == chosen else None) for text in options)
    return _labelled(label, name, tag("select", *items, name=name, id=f"field-{name}"))


def _input(label: str, name: str, **attributes: str) -> Markup:
    field = tag("input", name=name, id=f"field-{name}", autocomplete="off", **attributes)
    return _labelled(label, name, field)


def _labelled(label: str, name: str, field: Markup) -> Markup:
    return tag("p", tag("label", label, for_=f"field-{name}"), field, class_=name)
