"""Copies a module with Cython's types in its annotations, and values in place of its constants.

Every line keeps its number, so that errors and tracebacks point into the source.
"""

import ast
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from compiling.c_types import (
    NUMBERS,
    Type,
    Types,
    is_class_variable,
    is_dataclass,
    is_sealed,
    methods,
)
from compiling.sources import Module


class _Edit(NamedTuple):
    start: tuple[int, int]  # A line and a column.
    end: tuple[int, int]
    text: str


def annotated(types: Types, module: Module) -> bytes:
    docstring, *body = module.tree.body
    opening = _replace(docstring, f"import cython; __doc__ = {ast.get_docstring(module.tree)!r}")
    text, edits = module.text, [opening, *_Editor(types, module).edits(body)]
    line_starts = [0, 0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
    for edit in sorted(edits, reverse=True):
        start, end = (line_starts[line] + column for line, column in (edit.start, edit.end))
        lost_lines = b"\n" * text.count(b"\n", start, end)
        text = text[:start] + edit.text.encode() + lost_lines + text[end:]
    return text


class _Editor:
    def __init__(self, types: Types, module: Module) -> None:
        self._types = types
        self._module = module

    def edits(self, nodes: Iterable[ast.AST]) -> Iterator[_Edit]:
        types, module = self._types, self._module
        for node in nodes:
            if isinstance(node, ast.ImportFrom):  # The .pxd file imports the others.
                kept = [alias for alias in node.names if not types.is_c(module, alias.name)]
                statement = ast.ImportFrom(node.module, kept, 0) if kept else ast.Pass()
                yield _replace(node, ast.unparse(statement))
            elif isinstance(node, ast.ClassDef):
                yield from self._class(node)
            elif isinstance(node, ast.AnnAssign) and is_class_variable(node):
                plain = ast.Assign([node.target], node.value, lineno=0) if node.value else None
                yield _replace(node, ast.unparse(plain or ast.Pass()))
            elif isinstance(node, ast.Name | ast.Attribute) and (literal := self._literal(node)):
                yield _replace(node, literal)
            elif not isinstance(node, ast.JoinedStr):
                if annotation := getattr(node, "annotation", None):
                    yield _replace(annotation, _spelt(types.of(module, annotation)))
                unedited = annotation, getattr(node, "returns", None)
                yield from self.edits(n for n in ast.iter_child_nodes(node) if n not in unedited)

    def _class(self, node: ast.ClassDef) -> Iterator[_Edit]:
        if (kind := self._types.extension_type(self._module, node.name)) is None:
            yield from self.edits(methods(node))  # Python reads the class's own annotations.
            return
        yield from self._decorators(node, kind)
        # A number with a default becomes a field, which each instance starts with.
        fields = {} if is_dataclass(node) else self._types.own_fields(self._module, node)
        defaults = {
            step: f"self.{ast.unparse(step.target)} = {ast.unparse(step.value)}"
            for step in node.body
            if isinstance(step, ast.AnnAssign) and step.value and ast.unparse(step.target) in fields
        }
        start = f"def __cinit__(self): {'; '.join(defaults.values())}"
        yield from (_replace(step, "pass" if n else start) for n, step in enumerate(defaults))
        yield from self.edits(step for step in node.body if step not in defaults)

    def _decorators(self, node: ast.ClassDef, kind: Type) -> Iterator[_Edit]:
        """Cython's own go on the two blank lines above the class."""
        lineage = {kind.name, *map(ast.unparse, node.bases)}
        # Without the trashcan, freeing a long linked list would overflow the stack.
        is_linked = any(field.name in lineage for field in self._types.fields(kind).values())
        added = f"trashcan({is_linked})", "final" if is_sealed(node) else "cclass"
        top = min([node.lineno, *(one.lineno for one in node.decorator_list)])
        for line, decorator in enumerate(added, top - len(added)):
            if self._module.text.splitlines()[line - 1]:
                place = self._module.file, top, 0, None
                raise SyntaxError("a compiled class needs two blank lines above it", place)
            yield _Edit((line, 0), (line, 0), f"@cython.{decorator}")
        for one in node.decorator_list:
            text = ast.unparse(one).replace("slots=True", "init=True")
            yield _replace(one, "cython.cclass" if text == "final" else text)

    def _literal(self, node: ast.Name | ast.Attribute) -> str | None:
        is_read = isinstance(node.ctx, ast.Load)
        value = self._types.sources.number(self._module, node) if is_read else None
        if isinstance(value, int) and abs(value) >= 2**31:  # Cython would make an object of it.
            return f"cython.cast(cython.longlong, {value})"
        if isinstance(value, float) and math.isinf(value):
            return f"({'-' * (value < 0)}1e999)"
        return None if value is None else f"({value!r})"


def _spelt(kind: Type) -> str:
    items = ", ".join(map(_spelt, kind.items))
    name = f"cython.{NUMBERS[kind.name].replace(' ', '')}" if kind.name in NUMBERS else kind.name
    return name + (f"[{items}]" if items else "") + " | None" * kind.optional


def _replace(node: ast.stmt | ast.expr, text: str) -> _Edit:
    end = node.end_lineno or node.lineno, node.end_col_offset or 0
    return _Edit((node.lineno, node.col_offset), end, text)
