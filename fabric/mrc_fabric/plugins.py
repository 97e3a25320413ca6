"""Plug-ins: classes that a file chooses by name, or as `FILE.py:Class`.

A user's file is read once, when the fabric that names it is made. Its text then travels with the
fabric, so that every agent and worker runs the same code, whatever files it can see.
"""

import functools
import hashlib
import importlib.util
import linecache
import pkgutil
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, ConfigDict, ValidationInfo, model_validator

from mrc_fabric.errors import InputError, MrcError, excerpt, printable, quoted
from mrc_fabric.schema import Section, nearest

MAX_SOURCE_BYTES = 2**20

_MODULE_PREFIX = "mrc_plugin_"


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
    return locate(name, (info.context or {}).get("folder", Path()))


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
        if missing := sorted(getattr(fitting[wanted], "__abstractmethods__", ())):
            raise InputError(f"{printable(file)}: {wanted} must define {', '.join(missing)}")
        return Plugin(name, fitting[wanted], digest)


def unknown(name: str, known: Iterable[str]) -> str:
    names = list(known)
    hint = " (add a colon and the class)" if name.endswith(".py") else nearest(name, names)
    return f"expected {', '.join(names)} or FILE.py:Class, found {quoted(name)}{hint}"


def blame(error: BaseException) -> PluginError | None:
    """The error as the user should see it, if it passed through a plug-in of theirs."""
    if isinstance(error, PluginError):
        return error
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").startswith(_MODULE_PREFIX):
            code, what = frame.f_code, excerpt(f"{type(error).__name__}: {error}", 300)
            return PluginError(f"{printable(code.co_filename)}:{line}: in {code.co_name}: {what}")
    return None


@contextmanager
def blaming_plugins() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        blamed = blame(error)
        if blamed is None or blamed is error:
            raise
        raise blamed from error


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
    module.__file__ = file
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look a class's module up.
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    try:
        exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        line = getattr(error, "lineno", None) or 1
        problem = blame(error) or f"{printable(file)}:{line}: {getattr(error, 'msg', error)}"
        raise InputError(str(problem)) from None
    return module, digest
