"""Decides which classes and functions become C's, and the C type of each annotation and field."""

import ast
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from compiling.sources import Module, Sources, assigned

NUMBERS = {"int": "long long", "float": "double", "bool": "bint"}

_BUILT_IN = ("bytes", "bytearray")
_CLOSURES = (ast.Lambda, ast.GeneratorExp, ast.FunctionDef, ast.Yield, ast.YieldFrom)

_Parameters = dict[str, ast.expr | None]


class Type(NamedTuple):
    name: str = "object"
    home: Module | None = None  # Of an extension type.
    items: tuple["Type", ...] = ()
    optional: bool = False

    def parts(self) -> Iterator["Type"]:
        yield self
        yield from (part for item in self.items for part in item.parts())


class Types:
    def __init__(self, sources: Sources, compiled: list[Module]) -> None:
        self.sources = sources
        self._compiled = {module.name: module for module in compiled}

    def is_c(self, module: Module, name: str) -> bool:
        """Whether a class or function that the module defines or imports is used through C."""
        home = self._home(module, name)
        if home and name in home.functions:
            return is_c_callable(home.functions[name])
        return bool(self.extension_type(module, name))

    def extension_type(self, module: Module, name: str) -> Type | None:
        home = self._home(module, name)
        if not home or not (node := home.classes.get(name)):
            return None
        is_plain = all(one == "final" or "slots=True" in one for one in _decorators(node))
        bases = (self.extension_type(home, ast.unparse(base)) for base in node.bases)
        return Type(name, home) if is_plain and all(bases) else None

    def of(self, module: Module, annotation: ast.expr | None) -> Type:
        match annotation:
            case ast.Constant(str(text)):
                return self.of(module, ast.parse(text, mode="eval").body)
            case ast.Name(name) if name in NUMBERS or name in _BUILT_IN:
                return Type(name)
            case ast.Name(name):
                return self.extension_type(module, name) or Type()
            case ast.Subscript(ast.Name("list"), item):
                return Type("list", items=(self._item(module, item),))
            case ast.Subscript(ast.Name("dict"), ast.Tuple([_, value])):
                return Type("dict", items=(Type(), self._item(module, value)))
            case ast.BinOp(left, ast.BitOr(), ast.Constant(None)):
                kind = self.of(module, left)
                return kind._replace(optional=True) if kind.home or kind.items else Type()
        return Type()

    def fields(self, kind: Type) -> dict[str, Type]:
        if not kind.home:
            return {}
        node = kind.home.classes[kind.name]
        return self._inherited_fields(kind.home, node) | self.own_fields(kind.home, node)

    def own_fields(self, module: Module, node: ast.ClassDef) -> dict[str, Type]:
        """As in mypy, the first statement that names a field decides its type."""
        fields: dict[str, Type] = {}
        for step in node.body:
            if isinstance(step, ast.AnnAssign) and not is_class_variable(step):
                kind = self.of(module, step.annotation)
                if is_dataclass(node) or not step.value or kind.name in NUMBERS:
                    fields[ast.unparse(step.target)] = kind
        for method in methods(node):
            for target, kind in self._assignments(module, method):
                match target:
                    case ast.Attribute(ast.Name("self"), name):
                        fields.setdefault(name, kind)
        inherited = self._inherited_fields(module, node)
        return {name: kind for name, kind in fields.items() if name not in inherited}

    def _inherited_fields(self, module: Module, node: ast.ClassDef) -> dict[str, Type]:
        bases = (self.fields(self.of(module, base)) for base in node.bases)
        return {name: kind for base in bases for name, kind in base.items()}

    def _assignments(
        self, module: Module, method: ast.FunctionDef
    ) -> Iterator[tuple[ast.expr, Type]]:
        parameters = {one.arg: one.annotation for one in method.args.args}
        steps = [step for step in ast.walk(method) if isinstance(step, ast.Assign | ast.AnnAssign)]
        for step in sorted(steps, key=lambda step: step.lineno):
            if isinstance(step, ast.AnnAssign):
                yield step.target, self.of(module, step.annotation)
                continue
            for target, value in assigned(step):
                is_first = method.name == "__init__" and ast.unparse(target).startswith("self.")
                yield target, self._of_value(module, value, parameters) if is_first else Type()

    def _of_value(self, module: Module, value: ast.expr, parameters: _Parameters) -> Type:
        match value:
            case ast.Name(name) if name in parameters:
                return self.of(module, parameters[name])
            case ast.Call(ast.Name(name)):
                return self.extension_type(module, name) or Type()
            case ast.Attribute(owner, name):
                if field := self.fields(self._of_value(module, owner, parameters)).get(name):
                    return field
        number = self.sources.number(module, value)
        return Type() if number is None else Type(type(number).__name__)

    def _item(self, module: Module, annotation: ast.expr) -> Type:
        kind = self.of(module, annotation)
        return kind._replace(optional=False) if kind.home else Type()

    def _home(self, module: Module, name: str) -> Module | None:
        if name in module.classes or name in module.functions:
            return module
        return self._compiled.get(module.imports.get(name, ""))


def methods(node: ast.ClassDef) -> list[ast.FunctionDef]:
    return [one for one in node.body if isinstance(one, ast.FunctionDef)]


def is_c_callable(function: ast.FunctionDef) -> bool:
    arguments, inside = function.args, itertools.islice(ast.walk(function), 1, None)
    return not (
        function.decorator_list
        or function.name.startswith("__")
        or arguments.vararg
        or arguments.kwarg
        or arguments.kwonlyargs
        or any(isinstance(node, _CLOSURES) for node in inside)
    )


def is_class_variable(node: ast.AnnAssign) -> bool:
    return "ClassVar" in ast.unparse(node.annotation)


def is_dataclass(node: ast.ClassDef) -> bool:
    return any(one.startswith("dataclass") for one in _decorators(node))


def is_final(node: ast.ClassDef) -> bool:
    return "final" in _decorators(node)


def is_sealed(node: ast.ClassDef) -> bool:
    """Whether Cython is told that it is final. It refuses that of a class with overrides."""
    return is_final(node) and not node.bases


def _decorators(node: ast.ClassDef) -> list[str]:
    return list(map(ast.unparse, node.decorator_list))
