"""HTML elements, the page and the blocks that go on it, and the file in which a page is saved."""

import base64
import hashlib
import os
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Literal, NamedTuple

from markupsafe import Markup as Markup
from markupsafe import escape

from mrc_fabric import InputError
from mrc_lab.replacing import replacing

_VOID = "br", "hr", "img", "input"

Tone = Literal["good", "warn", "bad", "muted"]


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. `class_` is class, `data_name` is data-name, and None leaves a thing out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_short(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    closing = "" if name in _VOID else f"</{name}>"
    return Markup(f"<{name}{written}>{join(children)}{closing}")


def join(parts: Iterable[object]) -> Markup:
    return Markup("".join([escape(part) for part in parts if part is not None]))


@cache
def asset(name: str, package: str = "mrc_lab.pages") -> str:
    return (resources.files(package) / "assets" / name).read_text(encoding="utf-8")


def _short(value: object) -> object:
    return f"{round(value, 1):g}" if isinstance(value, float) else value


class Figure(NamedTuple):
    """A headline number."""

    label: str
    value: str
    detail: str = ""
    tone: Tone | None = None


def page(
    title: str, *body: object, subtitle: object = "", style: str = "", script: str = ""
) -> str:
    """A whole document. Its policy lets it load nothing, and run nothing but `script`."""
    style = asset("colors.css") + asset("page.css") + asset("charts.css") + style
    policy = f"default-src 'none'; img-src data:; base-uri 'none'; style-src {_digest(style)}"
    if script:
        policy += f"; script-src {_digest(script)}; connect-src 'self'; form-action 'none'"
    head = Markup(
        '<meta charset="utf-8">\n<meta name="viewport" content="width=device-width">\n'
        '<meta http-equiv="Content-Security-Policy" content="{}">\n'
        '<link rel="icon" href="data:,">\n'
    ).format(policy)
    header = tag("header", tag("span", "mrc-lab", class_="brand"), tag("h1", title), subtitle)
    document = tag(
        "html",
        tag("head", head, tag("title", f"{title} · mrc-lab"), tag("style", Markup(style))),
        tag("body", header, tag("main", *body), tag("script", Markup(script)) if script else None),
        lang="en",
    )
    return f"<!doctype html>\n{document}\n"


def grid(*cards: object) -> Markup:
    """As many cards abreast as fit. A wide one takes a whole row."""
    return tag("div", *cards, class_="grid")


def card(title: str, *body: object, note: object = "", wide: bool = False) -> Markup:
    heading = tag("h2", title, tag("small", note) if note else None)
    return tag("section", heading, *body, class_="card wide" if wide else "card")


def figures(items: Iterable[Figure]) -> Markup:
    tiles = (
        tag("div", tag("dt", label), tag("dd", tag("b", value, class_=tone), tag("small", detail)))
        for label, value, detail, tone in items
    )
    return tag("dl", *tiles, class_="figures")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, labels: int = 1) -> Markup:
    """The first `labels` columns are text, and the rest figures."""

    def row(cell: str, values: Sequence[object]) -> Markup:
        kinds = [None] * labels + ["number"] * len(values)
        return tag("tr", *(tag(cell, v, class_=k) for v, k in zip(values, kinds, strict=False)))

    head, body = tag("thead", row("th", headings)), tag("tbody", *(row("td", r) for r in rows))
    return tag("div", tag("table", head, body), class_="scrolls")


def badge(text: str, tone: Tone = "muted") -> Markup:
    return tag("span", text, class_=f"badge {tone}")


def meter(share: float, color: str = "c0") -> Markup:
    """A bar for a table's cell, filled to this share."""
    rest = tag("rect", width="100%", height=8, rx=2, class_="rest")
    filled = tag("rect", width=f"{100 * min(share, 1):.1f}%", height=8, rx=2)
    return tag("svg", rest, filled, width="100%", height=8, class_=f"meter {color}")


def notes(texts: Sequence[str]) -> Markup:
    """What a reader must know before trusting the figures. Nothing, if there are none."""
    return tag("ul", *(tag("li", text) for text in texts), class_="notes") if texts else Markup()


def code(text: str) -> Markup:
    return tag("pre", text)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def check_writable(path: Path) -> None:
    """Raises InputError, and changes nothing. Call it before the work that the page will show."""
    try:
        existed = os.path.lexists(path)
        if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{path} is not an HTML file, so a report will not replace it")
        if not path.is_fifo():  # Opening one would end its reader.
            path.open("ab").close()
        if not existed:
            path.unlink()
        elif path.is_file():  # The new one is written beside it first.
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from None


def write_page(path: Path, html: str) -> None:
    with replacing(path) as file:
        file.write(html)
