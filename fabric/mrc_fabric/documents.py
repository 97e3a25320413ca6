"""Reads a YAML or JSON file into plain values, and remembers the line of each."""

import codecs
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mrc_fabric.errors import InputError, excerpt

MAX_FILE_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # With aliases expanded.
MAX_TEXT = 16 * 2**20  # Characters, with aliases expanded.

Location = tuple[str | int, ...]

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_TOO_MANY = f"more than {MAX_VALUES} values, with aliases expanded"

# Common mistakes that YAML's own messages do not name, each found by a pattern.
_MISTAKES = {
    r"^ *\t": "is indented with a tab; use spaces",
    r"^\s*```": "is a Markdown fence; remove it",
    r"(^|\s)(//|/\*)": "has a comment that does not start with #",
    r"([:-] |[,\[]) *\*(?!\w+\s*([,\]}]|$))": "has a glob that starts with *; put it in quotes",
    r"^[ -]*\w+:[^\s:]": "needs a space after the colon",
}
_NO_BREAK_SPACE = re.compile("^[ -]*\xa0|:\xa0")


class Document:
    """A user's file. Scalars stay text: YAML's guesses (010 is 8, `no` is false) mislead."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Location, int] = {}
        self._characters = 0
        self._text = ""  # Errors in reading the file look at this.
        self._text = self._read()
        root = self._compose(self._text)
        if root is None:
            raise self.error((), "the file is empty")
        self.data = self._convert(root, ())

    def error(self, location: Location, problem: str) -> InputError:
        """An error that names the file, the line and the key."""
        known = location
        while known and known not in self._lines:
            known = known[:-1]
        key = "".join(
            f"[{part}]" if isinstance(part, int) else f".{excerpt(part)}" for part in location
        )
        line = self._lines[known] if known else None
        return self._error_at(line, f"{key.lstrip('.')}: {problem}" if key else problem)

    def _error_at(self, line: int | None, problem: str) -> InputError:
        # A no-break space is invisible, and may cause any error on any line.
        for number, text in enumerate(self._text.split("\n"), 1):
            if _NO_BREAK_SPACE.search(text):
                problem += f" (line {number} has a no-break space; type a plain one)"
                break
        return InputError(f"{self.path}{f':{line}' if line else ''}: {problem}")

    def _read(self) -> str:
        try:
            with self.path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise self.error((), f"cannot read it: {error.strerror}") from None
        if len(content) > MAX_FILE_BYTES:
            raise self.error((), f"the file is larger than {MAX_FILE_BYTES} bytes")
        wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            return content.decode("utf-16" if wide else "utf-8-sig")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise self._error_at(line, "this is not UTF-8 text; save it as UTF-8") from None

    def _compose(self, text: str) -> yaml.Node | None:
        if text.lstrip().startswith("{"):
            text = text.replace("\t", " ")  # JSON may be indented with tabs; YAML may not.
        # libyaml is ten times as quick. PyYAML's own parser accepts a little more, such as
        # JSON's surrogate pairs, and explains better what it does not.
        if yaml.__with_libyaml__:
            with suppress(yaml.YAMLError, ValueError):
                return self._compose_with(yaml.CSafeLoader, text)
        try:
            return self._compose_with(yaml.SafeLoader, text)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            problem = f"this is not plain text: it holds the character U+{error.character:04X}"
            raise self._error_at(line, problem) from None
        except (ValueError, OverflowError):
            raise self.error((), "not valid YAML: an escape or a number is out of range") from None

    def _compose_with(self, loader: Any, text: str) -> yaml.Node | None:
        """Measures first, since composing recurses, and in C would overflow the stack."""
        depth = 0
        for count, event in enumerate(yaml.parse(text, loader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH + 1:
                raise self.error((), _TOO_DEEP)
            if count > 4 * MAX_VALUES:  # A value is three events at most, with its key.
                raise self.error((), _TOO_MANY)
            if getattr(event, "tag", None):  # libyaml and PyYAML differ over tags.
                loader = yaml.SafeLoader
        root: yaml.Node | None = yaml.compose(text, loader)
        return root

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> InputError:
        lines = self._text.splitlines()
        at = error.problem_mark.line if error.problem_mark else 0
        for number in (at, at - 1, at - 2):  # The parser often stumbles a little late.
            for pattern, mistake in _MISTAKES.items():
                if 0 <= number < len(lines) and re.search(pattern, lines[number][:1000]):
                    return self._error_at(number + 1, f"not valid YAML: this line {mistake}")
        context = error.context
        if context and error.context_mark and error.context_mark.line != at:
            context += f" from line {error.context_mark.line + 1}"
        problem = excerpt(", ".join(filter(None, (context, error.problem))), 200)
        return self._error_at(at + 1, f"not valid YAML: {problem}")

    def _convert(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        if len(location) > MAX_DEPTH:
            raise self.error((), _TOO_DEEP)
        if len(self._lines) > MAX_VALUES:
            raise self.error((), _TOO_MANY)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*location, n)) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, location)
        return None if node.tag == _NULL else self._scalar(node)

    def _convert_mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.error(location, "a key must be a plain word")
            key = self._scalar(key_node).strip().lower()
            here = (*location, key)
            earlier, self._lines[here] = self._lines.get(here), key_node.start_mark.line + 1
            if key in own:
                raise self.error(here, f"this key is given twice; keep this or line {earlier}'s")
            value = self._convert(value_node, here)
            if key_node.tag != _MERGE:
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self.error(here, "only mappings can be merged")
                inherited = source | inherited
        return inherited | own

    def _scalar(self, node: yaml.Node) -> str:
        text: str = node.value
        self._characters += len(text)
        if self._characters > MAX_TEXT:
            raise self.error((), f"more than {MAX_TEXT} characters, with aliases expanded")
        if text.isascii():
            return text
        # JSON escapes a character beyond U+FFFF as two halves, which YAML leaves apart.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
