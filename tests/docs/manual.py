"""The manual's pages, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    found = _FENCED.findall(page.read_text())
    return [(language, text) for language, text in found if not languages or language in languages]


def prose(page):
    return _FENCED.sub("", page.read_text())


def commands(language, text):
    """Of a `console` block, those after a prompt."""
    lines = [line for line in re.sub(r"\\\n\s*", "", text).splitlines() if line.strip()]
    if language == "console":
        return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return lines
