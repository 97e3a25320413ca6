"""Writes a module's .pxd file, through which other compiled modules reach it in C."""

import ast
from collections.abc import Iterator

from compiling.c_types import NUMBERS, Type, Types, is_c_callable, is_final, is_sealed, methods
from compiling.sources import Module


def declarations(types: Types, module: Module) -> str:
    classes = [node for name, node in module.classes.items() if types.is_c(module, name)]
    borrowed = {(home, name) for name, home in module.imports.items() if types.is_c(module, name)}
    lines = [f"cdef class {node.name}" for node in classes]
    for node in classes:
        lines += _class(types, module, node)
        kinds = (part for kind in types.own_fields(module, node).values() for part in kind.parts())
        borrowed |= {(kind.home.name, kind.name) for kind in kinds if kind.home}
    for function in filter(is_c_callable, module.functions.values()):
        lines.append(f"cpdef {_signature(types, module, function)}")
    others = sorted(pair for pair in borrowed if pair[0] != module.name)
    imports = [f"from {home} cimport {name}" for home, name in others]
    return "\n".join(["cimport cython", *imports, *lines, ""])


def _class(types: Types, module: Module, node: ast.ClassDef) -> Iterator[str]:
    def is_hidden(name: str) -> bool:
        """No other code can use or override it, so Python need not see it."""
        return is_final(node) and name.startswith("_")

    yield from ["@cython.final"] if is_sealed(node) else []
    yield f"cdef class {node.name}{''.join(f'({ast.unparse(base)})' for base in node.bases)}:"
    for name, kind in types.own_fields(module, node).items():
        yield f"    {'cdef' if is_hidden(name) else 'cdef public'} {_spelt(kind)} {name}"
    for method in filter(is_c_callable, methods(node)):
        keyword = "cdef" if is_hidden(method.name) else "cpdef"
        yield f"    {keyword} {_signature(types, module, method)}"


def _signature(types: Types, module: Module, function: ast.FunctionDef) -> str:
    arguments = function.args.args
    required = len(arguments) - len(function.args.defaults)
    parameters = [
        (f"{_spelt(types.of(module, one.annotation))} " if one.annotation else "")
        + one.arg
        + ("" if position < required else "=*")
        for position, one in enumerate(arguments)
    ]
    return f"{_spelt(types.of(module, function.returns))} {function.name}({', '.join(parameters)})"


def _spelt(kind: Type) -> str:
    items = ", ".join(map(_spelt, kind.items))
    return NUMBERS.get(kind.name, kind.name) + (f"[{items}]" if items else "")
