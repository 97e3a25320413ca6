"""The panels that show what the hosts know: their paths, and their probes' findings."""

from collections import Counter
from itertools import groupby
from operator import itemgetter
from typing import Any

from mrc_lab import pages
from mrc_lab.console.hosts import HostNews, Pair
from mrc_lab.health import Finding
from mrc_lab.pages import Markup, tag
from mrc_lab.pages.markup import join

_MOST_PAIRS = 16
_MOST_FINDINGS = 8
_STATES = {"GOOD": "good", "SKIP": "skipped", "ASSUMED_BAD": "assumed bad", "DENIED": "denied"}


def path_counts(news: HostNews) -> Counter[str]:
    return Counter(_STATES[path["state"]] for pair in news.pairs for path in pair.paths)


def paths_panel(news: HostNews) -> Markup:
    if not news.pairs:
        return tag("p", news.refusal or "Nothing has been sent yet.", class_="quiet")
    pairs, more = news.pairs, []
    if len(pairs) > _MOST_PAIRS:
        pairs = sorted(pairs, key=lambda pair: all(p["state"] == "GOOD" for p in pair.paths))
        more = [tag("li", f"{len(pairs) - _MOST_PAIRS} more pairs are in `mrc paths`")]
    keys = (tag("li", _square(state), state) for state in (*_STATES.values(), "spare"))
    rows = tag("div", *map(_pair, pairs[:_MOST_PAIRS]), class_="pairs")
    return rows + tag("ul", *keys, *more, class_="legend")


def prober_panel(news: HostNews) -> Markup:
    if (health := news.health) is None:
        return tag("p", news.refusal, class_="quiet")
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
