"""Scripts written against the release's `mrc` command keep working."""

import os
import re

import typer

from mrc_lab.cli.app import app
from tests.release.facts import check, only


def describe(path, command):
    yield path, "command"
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    places = {f"argument {number}": one for number, one in enumerate(arguments, 1)}
    for option in (one for one in command.params if one not in arguments):
        places |= dict.fromkeys(option.opts + option.secondary_opts, option)
    yield f"{path} needs", only(place for place, one in places.items() if one.required)
    for place, one in places.items():
        is_flag = getattr(one, "is_flag", False)
        takes = "any number" if one.nargs < 0 else one.nargs
        yield f"{path} {place}", "flag" if is_flag else f"takes {takes}"
        details = {
            "repeats": one.multiple or None,
            "turns off": place in one.secondary_opts or None,
            "is short for": one.opts[-1] if re.fullmatch(r"-\w", place) else None,
            "by default": None if is_flag else one.default,
            "or from": one.envvar,
        }
        yield from ((f"{path} {place} {k}", str(v)) for k, v in details.items() if v is not None)
    for name, inner in getattr(command, "commands", {}).items():
        yield from describe(f"{path} {name}", inner)


def options_in_help(mrc, *command):
    text = mrc(*command, "-h", env=os.environ | {"NO_COLOR": "1"}).stdout
    for usage in re.findall(r"^  (-\S+(?: \S+)*)", text, re.MULTILINE):
        words = usage.replace(", ", " ").split()
        for flag in (word for word in words if word.startswith("-")):
            path = " ".join(("mrc", *command, flag))
            yield path, "flag" if words[-1].startswith("-") else "takes 1"
            if words[-1].startswith("{"):
                yield from ((f"{path} may be {one}", "yes") for one in words[-1][1:-1].split(","))


def test_commands_arguments_and_options(mrc):
    facts = dict(describe("mrc", typer.main.get_command(app)))
    facts.update(options_in_help(mrc))
    facts.update(options_in_help(mrc, "switch"))  # It parses its own options.
    check("command-line", facts)
