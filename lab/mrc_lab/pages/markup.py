"""HTML and SVG elements, in which text can only be text."""

from collections.abc import Iterable
from functools import cache
from importlib import resources

from markupsafe import Markup, escape

__all__ = ["Markup", "asset", "join", "tag"]

_VOID = "br", "hr", "img", "input"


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
