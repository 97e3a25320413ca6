"""Describes public Python names as facts.

A class that has no public name is described under each way of reaching it, such as
`mrc_lab.Lab.counters().problems`, so it is free to move and to change its name.
"""

import ast
import enum
import inspect
import sys
import textwrap
import typing
from contextlib import suppress
from functools import cached_property

from pydantic import BaseModel
from scapy.packet import Packet

from tests.release.facts import ANY_TEXT, at_least, only

_PACKAGES = "mrc_fabric", "mrc_controller", "mrc_host", "mrc_bmv2", "mrc_lab", "ptf_tests"
_PROTOCOLS = "__enter__", "__exit__", "__iter__", "__len__", "__getitem__", "__contains__"
# docs/architecture.md says so. The constructor takes private types: use `start` or `attach`.
_NOT_PUBLIC = {"mrc_lab.Lab.request", "mrc_lab.Lab()"}


def describe(path, thing, named):
    """`named` maps the classes that are described under names of their own to those names."""
    if inspect.isclass(thing):
        yield path, "class"
        if _is_ours(thing):
            yield from _construction(path, thing, named)
            yield from _members(path, thing, named, ())
    elif typing.get_origin(thing):
        yield path, "type"
        yield from _handed_out(path, thing, named, ())
    elif callable(thing):
        yield from _function(path, thing, named, ())
    else:
        yield path, _literal(thing)


def _construction(path, cls, named):
    for base in cls.__mro__[1:]:
        if base in named or base in (Exception, ValueError, OSError, str, Packet, BaseModel):
            yield f"{path} is a {named.get(base, base.__name__)}", "yes"
    yield f"{path} makes subclasses write", only(getattr(cls, "__abstractmethods__", ()))
    if not issubclass(cls, BaseModel | Packet | enum.Enum) and f"{path}()" not in _NOT_PUBLIC:
        with suppress(ValueError):  # A plain exception has no signature.
            yield f"{path}()", _signature(inspect.signature(cls).parameters.values())


def _members(path, cls, named, above):
    above = (*above, cls)
    if issubclass(cls, Packet):  # Its methods are hooks for scapy, and not for users.
        for field in cls.fields_desc:
            yield f"{path}.{field.name}", f"field, by default {field.default!r}"
        return
    if issubclass(cls, enum.Enum):
        for name, member in cls.__members__.items():
            yield f"{path}.{name} has the value", _literal(member.value)
    if issubclass(cls, BaseModel):
        yield from _file_keys(path, cls)
    if hasattr(cls, "_fields"):  # Even a field added at the end would break unpacking.
        yield f"{path} unpacks as", ", ".join(cls._fields)
    if cls.__hash__ and cls.__hash__ is not object.__hash__:
        yield f"{path} is hashable", "yes"
    fields = _fields(cls)
    for name in sorted({*fields, *_attributes(cls)}):
        place, member = f"{path}.{name}", inspect.getattr_static(cls, name, None)
        if (name.startswith("_") and name not in _PROTOCOLS) or place in _NOT_PUBLIC:
            continue
        if name not in fields and _is_method(member):
            skip = int(inspect.isfunction(member))
            yield from _function(place, getattr(cls, name), named, above, skip)
            continue
        yield place, "key" if typing.is_typeddict(cls) else "attribute"
        getter = getattr(member, "fget", None) or getattr(member, "func", None)
        hint = _hints(getter).get("return") if getter else fields.get(name)
        yield from _handed_out(place, hint, named, above)


def _is_method(member):
    return inspect.isroutine(member) and not isinstance(member, cached_property)


def _file_keys(path, model):
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    yield f"{path} needs", only(key for key, field in fields.items() if field.is_required())
    for key, field in fields.items():
        default = field.get_default(call_default_factory=True)
        yield f"{path} takes {key}", "anything" if field.is_required() else _literal(default)


def _fields(cls):
    if issubclass(cls, BaseModel):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    return _hints(cls)


def _attributes(cls):
    """Those of our own classes, with whatever their methods set on `self`."""
    for base in filter(_is_ours, cls.__mro__):
        yield from (name for name in vars(base) if not name.startswith("model_"))
        with suppress(OSError):  # A class that a function made has no source.
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base)))):
                match node:
                    case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                        yield node.attr


def _function(path, function, named, above, skip=0):
    yield path, _signature(list(inspect.signature(function).parameters.values())[skip:])
    yield from _handed_out(f"{path}()", _hints(function).get("return"), named, above)


def _handed_out(path, hint, named, above):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        yield f"{path} may be", at_least(map(str, arguments))
    elif hint is str:
        yield f"{path} may be", ANY_TEXT
    elif origin is tuple and ... not in arguments:
        for index, argument in enumerate(arguments):
            yield from _handed_out(f"{path}[{index}]", argument, named, above)
    elif origin:
        for argument in arguments[:1] if origin is typing.Annotated else arguments:
            yield from _handed_out(path, argument, named, above)
    elif inspect.isclass(hint) and hint not in above:
        if hint in named:
            yield f"{path} gives {named[hint]}", "yes"
        elif _is_ours(hint):
            yield from _members(path, hint, named, above)


def _hints(thing):
    """A name that its module imports only for type checking is looked for in our other modules."""
    found = {}
    while True:
        try:
            return typing.get_type_hints(thing, localns=found)
        except NameError as error:
            modules = [m for name, m in sys.modules.items() if name.split(".")[0] in _PACKAGES]
            homes = [vars(module) for module in modules if error.name in vars(module)]
            if error.name in found:
                raise
            found[error.name] = homes[0][error.name] if homes else typing.Any


def _is_ours(cls):
    return cls.__module__.split(".")[0] in _PACKAGES


class _Text(str):
    __repr__ = str.__str__


def _signature(parameters):
    def plain(one):
        default = one.empty if one.default is one.empty else _Text(_literal(one.default))
        return one.replace(annotation=one.empty, default=default)

    return f"call{inspect.Signature(list(map(plain, parameters)))}"


def _literal(value):
    """Anything else is `...`, because its text could name a private class or an address."""
    if isinstance(value, enum.Enum):
        return _literal(value.value)
    with suppress(ValueError, SyntaxError):
        return repr(ast.literal_eval(repr(value)))
    return "..."
