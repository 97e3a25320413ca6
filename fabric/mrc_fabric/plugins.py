"""Plug-ins: classes that a file chooses by name, or as `FILE.py:Class`.

A user's file is read once, when the fabric that names it is made. Its text then travels with the
fabric, so that every agent and worker runs the same code, whatever files it can see.
"""

import ast
import functools
import hashlib
import importlib.util
import inspect
import linecache
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, NoneType
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, ConfigDict, ValidationInfo, model_validator

from mrc_fabric import compiled
from mrc_fabric.errors import InputError, MrcError, excerpt, printable, quoted
from mrc_fabric.schema import Section, nearest

MAX_SOURCE_BYTES = 2**20

_MODULE_PREFIX = "mrc_plugin_"
_MAY_BE_NONE = re.compile(r"(None|Any|Pair)$")  # As the text of an annotation.


class PluginError(MrcError):
    """A user's plug-in raised an exception, or broke the rules of its interface."""


def file_of(name: str) -> str | None:
    """The FILE.py of `FILE.py:Class`. A built-in name has none."""
    file = name.rpartition(":")[0].strip()
    return file if file.lower().endswith(".py") else None


def locate(name: str, folder: Path) -> str:
    """Makes the file's path absolute, so that the name means the same in every process."""
    if (file := file_of(name)) is None:
        return name.strip().lower()
    return f"{(folder / file).absolute()}:{name.rpartition(':')[2].strip()}"


def _beside_the_file(name: str, info: ValidationInfo) -> str:
    context = info.context or {}
    if file_of(name) in context.get("sources", ()):  # It may be a path of another system.
        return name
    return locate(name, context.get("folder", Path()))


PluginName = Annotated[str, AfterValidator(_beside_the_file)]


class Choice(Section):
    """A plug-in and its settings: `nscc`, or `{name: nscc, target: 8us}`.

    Without a name, the settings are for the transport's own plug-in.
    """

    model_config = ConfigDict(extra="allow")

    name: PluginName | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        """The plug-in checks its own keys, once it is loaded."""
        if not isinstance(data, str | dict | cls):
            raise ValueError("expected a name, FILE.py:Class, or a mapping of name and settings")
        return {"name": data} if isinstance(data, str) else data


class Plugin(NamedTuple):
    """A loaded plug-in."""

    name: str
    cls: Any
    sha256: str | None  # Of a user's file.
    settings: Any = None  # An instance of the class's own `Settings`.


@dataclass(frozen=True)
class Kind:
    """One place where a plug-in fits. Classes are named as `module:Class`, and load late."""

    key: str  # In a fabric file.
    base: str

    def load(self, name: str, built_in: Mapping[str, str], sources: dict[str, str]) -> Plugin:
        """Takes a user's file from `sources`, or reads it into them. Raises InputError."""
        if (file := file_of(name)) is None:
            if name not in built_in:
                raise InputError(unknown(name, built_in))
            return Plugin(name, pkgutil.resolve_name(built_in[name]), None)
        if file not in sources:
            sources[file] = _read(file)
        module, digest = _import(file, sources[file])
        base, wanted = pkgutil.resolve_name(self.base), name.rpartition(":")[2]
        fitting = {
            key: value
            for key, value in vars(module).items()
            if isinstance(value, type) and issubclass(value, base) and value is not base
        }
        if wanted not in fitting:
            raise InputError(
                f"{printable(file)} has no class {quoted(wanted)} that derives from "
                f"{self.base.replace(':', '.')}{nearest(wanted, fitting)}"
            )
        return Plugin(name, _checked(fitting[wanted], base), digest)


def unknown(name: str, known: Iterable[str]) -> str:
    names = list(known)
    hint = " (add a colon and the class)" if name.endswith(".py") else nearest(name, names)
    return f"expected {', '.join(names)} or FILE.py:Class, found {quoted(name)}{hint}"


def blame(error: BaseException) -> PluginError | None:
    """The error as the user should see it, if it passed through a plug-in of theirs."""
    if isinstance(error, PluginError):
        return error
    frames = list(traceback.walk_tb(error.__traceback__))
    if isinstance(error, SystemExit):
        # Only the caller of `sys.exit` or `exit` counts: a signal's handler exits from any frame.
        frames = [pair for pair in frames if pair[0].f_code.co_name != "__call__"][-1:]
    for frame, line in reversed(frames):
        if frame.f_globals.get("__name__", "").startswith(_MODULE_PREFIX):
            code, what = frame.f_code, excerpt(f"{type(error).__name__}: {error}", 300)
            return PluginError(f"{printable(code.co_filename)}:{line}: in {code.co_name}: {what}")
    owner = type(error.obj) if isinstance(error, AttributeError) else NoneType
    if owner.__module__.startswith(_MODULE_PREFIX):
        return PluginError(f"{place_of(owner)}: {error}; does it call super().__init__?")
    return None


@contextmanager
def blaming_plugins() -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        blamed = blame(error)
        if blamed is None or blamed is error:
            raise
        raise blamed from error


def place_of(definition: Any) -> str:
    """The file and line of a class or function in a plug-in."""
    place = printable(inspect.getfile(definition := inspect.unwrap(definition)))
    with suppress(OSError):  # A class that a function has made has no line.
        place += f":{inspect.getsourcelines(definition)[1]}"
    return place


@functools.cache
def _checked(cls: type, base: type) -> type:
    """Finds the mistakes that would otherwise pass in silence, or fail far from their line."""
    required = getattr(base, "required", ())
    unchanged = (name for name in required if getattr(cls, name, None) is getattr(base, name, None))
    if missing := sorted({*unchanged, *getattr(cls, "__abstractmethods__", ())}):
        raise InputError(f"{place_of(cls)}: {cls.__name__} must define {', '.join(missing)}")
    settings = getattr(cls, "Settings", Section)
    if not (isinstance(settings, type) and issubclass(settings, Section)):
        raise InputError(f"{place_of(cls)}: Settings must derive from mrc_fabric.Section")
    shipped = [one for one in cls.__mro__ if not one.__module__.startswith(_MODULE_PREFIX)]
    events = [name for name in vars(base) if name.startswith("on_")]
    wrapped = {}
    for name, method in inspect.getmembers_static(cls, inspect.isfunction):
        if not method.__module__.startswith(_MODULE_PREFIX):
            continue
        owner = next((one for one in shipped if name in vars(one)), None)
        if events and name.startswith("on_") and owner is None:
            raise InputError(
                f"{place_of(method)}: nothing calls {name}{nearest(name, events)}; "
                f"the events are {', '.join(events)}"
            )
        if inherited := owner and _methods_in_source(owner).get(name):
            _check_parameters(method, inherited)
            if inherited.returns and not _MAY_BE_NONE.search(ast.unparse(inherited.returns)):
                wrapped[name] = _must_return(method)
        if name == "__init__" and hasattr(cls, "set_by_init"):
            wrapped[name] = _must_call_super(method)
    return type(cls.__name__, (cls,), {"__module__": cls.__module__, **wrapped}) if wrapped else cls


@functools.cache
def _methods_in_source(cls: type) -> dict[str, ast.FunctionDef]:
    """A compiled method has no signature to inspect."""
    module = ast.parse(compiled.source_of(cls.__module__))
    classes = (node for node in module.body if isinstance(node, ast.ClassDef))
    body = next((node.body for node in classes if node.name == cls.__name__), [])
    return {f.name: f for f in body if isinstance(f, ast.FunctionDef) and not f.decorator_list}


def _check_parameters(method: Callable[..., Any], inherited: ast.FunctionDef) -> None:
    named = {one.arg: None for one in inherited.args.kwonlyargs}
    positional = [one.arg for one in inherited.args.args]
    try:
        inspect.signature(method).bind(*positional, **named)
    except TypeError:
        listed = ", ".join([*positional, *(["*", *named] if named else [])])
        raise InputError(f"{place_of(method)}: {inherited.name} must take ({listed})") from None


def _must_call_super(method: Callable[..., None]) -> Callable[..., None]:
    """Compiled code would otherwise run on with fields that are all zero."""

    @functools.wraps(method)
    def call(self: Any, *arguments: Any, **named: Any) -> None:
        method(self, *arguments, **named)
        if getattr(self, self.set_by_init, None) is None:
            raise PluginError(f"{place_of(method)}: __init__ must call super().__init__")

    return call


def _must_return(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*arguments: Any, **named: Any) -> Any:
        if (result := method(*arguments, **named)) is None:
            raise PluginError(f"{place_of(method)}: {method.__name__} returned nothing")
        return result

    return call


def _print_to_stderr(*values: object, **options: Any) -> None:
    """A plug-in's `print`. Standard output is for results, which may be JSON."""
    options.setdefault("file", sys.stderr)
    print(*values, **options)


def _read(file: str) -> str:
    try:
        with Path(file).open("rb") as stream:
            content = stream.read(MAX_SOURCE_BYTES + 1)
        if len(content) > MAX_SOURCE_BYTES:
            raise InputError(f"{printable(file)} is larger than {MAX_SOURCE_BYTES} bytes")
        return importlib.util.decode_source(content)
    except (OSError, SyntaxError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"cannot read {printable(file)}: {cause}") from None


@functools.cache
def _import(file: str, source: str) -> tuple[ModuleType, str]:
    digest = hashlib.sha256(source.encode()).hexdigest()
    module = ModuleType(_MODULE_PREFIX + digest[:16])
    vars(module).update(__file__=file, print=_print_to_stderr)
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look a class's module up.
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    try:
        exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        line = getattr(error, "lineno", None) or 1
        problem = blame(error) or f"{printable(file)}:{line}: {getattr(error, 'msg', error)}"
        raise InputError(str(problem)) from None
    return module, digest
