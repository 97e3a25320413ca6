"""Reads a YAML or JSON file into plain values, and remembers the line of each."""

import codecs
from pathlib import Path
from typing import Any

import yaml

from mrc_fabric.errors import InputError

MAX_FILE_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # With aliases expanded.

Location = tuple[str | int, ...]

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class Document:
    """A user's file. Scalars stay text: YAML's guesses (010 is 8, `no` is false) mislead."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Location, int] = {}
        root = self._compose(self._read())
        if root is None:
            raise self.error((), "the file is empty")
        self.data = self._convert(root, ())

    def error(self, location: Location, problem: str) -> InputError:
        """An error that names the file, the line and the key."""
        known = location
        while known and known not in self._lines:
            known = known[:-1]
        line = f":{self._lines[known]}" if known else ""
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
        return InputError(f"{self.path}{line}: {key.lstrip('.') + ': ' if key else ''}{problem}")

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
        except UnicodeDecodeError:
            raise self.error((), "this is not UTF-8 text") from None

    def _compose(self, text: str) -> yaml.Node | None:
        if text.lstrip().startswith("{"):
            text = text.replace("\t", " ")  # JSON may be indented with tabs; YAML may not.
        try:
            root: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            problem = ", ".join(filter(None, (error.context, error.problem)))
            raise InputError(f"{self.path}{line}: not valid YAML: {problem}") from None
        except (yaml.YAMLError, ValueError) as error:
            raise self.error((), f"not valid YAML: {str(error).splitlines()[0]}") from None
        except RecursionError:
            raise self.error((), f"nested more than {MAX_DEPTH} deep") from None
        return root

    def _convert(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        if len(location) > MAX_DEPTH:
            raise self.error((), f"nested more than {MAX_DEPTH} deep")
        if len(self._lines) > MAX_VALUES:
            raise self.error((), f"more than {MAX_VALUES} values, with aliases expanded")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*location, n)) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, location)
        return None if node.tag == _NULL else node.value

    def _convert_mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self.error(location, "a key must be a plain word")
            key = key_node.value.strip().lower()
            self._lines[(*location, key)] = key_node.start_mark.line + 1
            if key in own:
                raise self.error((*location, key), "this key is given twice")
            value = self._convert(value_node, (*location, key))
            if key_node.tag != _MERGE:
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self.error((*location, key), "only mappings can be merged")
                inherited = source | inherited
        return inherited | own
