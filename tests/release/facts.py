"""Facts about the public surface: how they are stored, and when one counts as broken.

A fact is a name and a value, both text. A value must stay the same, with three exceptions.
`call(...)` is a signature, which may gain optional parameters. `only a, b` is a set, which may
shrink, such as the options that a command cannot do without. `at least a, b` is one that may grow.
"""

import ast
import json
import os
import re
from inspect import Parameter
from pathlib import Path

import pytest

FILES = Path(__file__).parent / "files"
RECORDED = Path(__file__).parent / "recorded"
RECORDING = os.environ.get("RECORD_RELEASE") == "1"
ANY_TEXT = "any text"

_JSON_TYPES = {dict: "object", list: "list", str: "text", bool: "boolean"}
_DATA_AS_KEY = re.compile(r"p\d+-t\d-\d+|h\d+|\d+")
_POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
_NAMED = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY


def check(record, facts):
    if RECORDING:
        lines = (f"{name} = {value}\n" for name, value in facts.items())
        (RECORDED / f"{record}.txt").write_text("".join(lines), encoding="utf-8")
    elif found := broken(read(record), facts):
        heading = f"This breaks what the release promised in recorded/{record}.txt:"
        pytest.fail("\n".join([heading, *found]), pytrace=False)


def read(record):
    lines = (RECORDED / f"{record}.txt").read_text(encoding="utf-8").splitlines()
    return dict(line.split(" = ", 1) for line in lines)


def broken(old, new):
    return [
        f"{name}: was {value}, " + (f"is now {new[name]}" if name in new else "is gone")
        for name, value in old.items()
        if name not in new or not _holds(value, new[name])
    ]


def only(items):
    return f"only {', '.join(sorted(items)) or 'nothing'}"


def at_least(items):
    return f"at least {', '.join(sorted(items))}"


def json_keys(name, document):
    """Each key's path, with its types. A null fits any type, since timing may decide it."""
    types = {}

    def visit(path, value):
        seen = types.setdefault(path, set())
        if value is not None:
            seen.add(_JSON_TYPES.get(type(value), "number"))
        if isinstance(value, dict):
            for key, item in value.items():
                visit(f"{path}.{'*' if _DATA_AS_KEY.fullmatch(key) else key}", item)
        elif isinstance(value, list):
            for item in value:
                visit(f"{path}[]", item)

    visit(f"{name}: $", document)
    return {path: only(seen) if seen else "anything" for path, seen in types.items()}


def json_values(path, value):
    """Each value by its path. An object may gain keys, but a list must keep its length."""
    if isinstance(value, dict):
        parts = [json_values(f"{path}.{key}", item) for key, item in value.items()]
    elif isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
        parts = [json_values(f"{path}[{index}]", item) for index, item in enumerate(value)]
        parts.append({f"{path} length": str(len(value))})
    else:
        # The last digits of a sum depend on the version of Python.
        return {path: f"{value:.12g}" if isinstance(value, float) else json.dumps(value)}
    return {name: fact for part in parts for name, fact in part.items()}


def _holds(old, new):
    if old.startswith("call(") and new.startswith("call("):
        return _takes_every_call(_parameters(old), _parameters(new))
    if old.startswith("only ") and new.startswith("only "):
        return set(new[5:].split(", ")) <= {*old[5:].split(", "), "nothing"}
    if old.startswith("at least "):
        return new == ANY_TEXT or set(old[9:].split(", ")) <= set(new[9:].split(", "))
    if old.startswith("only ") and new == "anything":
        return True
    return old in (new, "anything")


def _takes_every_call(old, new):
    by_name, kept = {one.name: one for one in new}, set()
    for position, was in enumerate(old):
        if was.kind in _POSITIONAL:
            now = new[position] if position < len(new) else None
            fits = now and now.kind in _POSITIONAL
        elif was.kind in _NAMED:
            fits = now = by_name.get(was.name)
        else:
            fits = now = next((one for one in new if one.kind == was.kind), None)
        if not fits or (was.kind in _NAMED and (now.kind not in _NAMED or now.name != was.name)):
            return False
        if was.default not in (Parameter.empty, now.default):
            return False
        if was.kind == Parameter.VAR_POSITIONAL and new.index(now) != position:
            return False  # A new parameter would swallow the first of `*args`.
        kept.add(now.name)
    added = (one for one in new if one.name not in kept and one.kind in _POSITIONAL + _NAMED)
    return all(one.default is not Parameter.empty for one in added)


def _parameters(signature):
    """Defaults stay as text, so that nothing in a record is ever run."""
    given = ast.parse(f"def {signature}: pass").body[0].args
    positional = [(one, Parameter.POSITIONAL_ONLY) for one in given.posonlyargs]
    positional += [(one, Parameter.POSITIONAL_OR_KEYWORD) for one in given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    rows = [(*pair, default) for pair, default in zip(positional, defaults, strict=True)]
    rows.append((given.vararg, Parameter.VAR_POSITIONAL, None))
    for one, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        rows.append((one, Parameter.KEYWORD_ONLY, default))
    rows.append((given.kwarg, Parameter.VAR_KEYWORD, None))
    return [
        Parameter(one.arg, kind, default=ast.unparse(default) if default else Parameter.empty)
        for one, kind, default in rows
        if one
    ]
