"""A damaged BMv2 program is refused in one line, or forwards without raising.

Either way none of its text becomes code. Random bytes would hardly ever be JSON, so the input
chooses a program that p4c wrote, and lists edits to its values.
"""

import functools
import json
import struct
from random import Random

from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.program import Program
from mrc_fabric import InputError
from tests.bmv2.comparison import sources
from tests.bmv2.features import FEATURES, compiled, feature_case

_CANARY = "canary"
_VALUES = [
    *(None, True, False, -1, 0, 1, 7, 8, 64, 2**16, 2**31, 2**40, 10**30, 1.5, float("inf")),
    *("", "*", "0x0", "0x1", "-0x1", "0xffff", "0x" + "f" * 10, "0x" + "f" * 40),
    *(_CANARY, f"'\n{_CANARY}()\n#", [], {}, [_CANARY, _CANARY], {"type": _CANARY}),
]
# Which place, what befalls it, and a choice among the values or the other places.
_EDIT = struct.Struct(">HBH")
_REPLACE, _DELETE, _COPY_ANY, _COPY_ALIKE, _APPEND = _KINDS = range(5)


def seeds():
    return [bytes([n]) + _EDIT.pack(99 * n, n, n) for n in range(len(FEATURES))]


def check(data):
    text, frames = _original(FEATURES[sum(data[:1]) % len(FEATURES)])
    definition, edits = json.loads(text), data[1:41]
    for edit in _EDIT.iter_unpack(edits[: len(edits) - len(edits) % _EDIT.size]):
        _apply(definition, *edit)
    try:
        program = Program(json.dumps(definition).encode())
    except InputError as error:
        assert str(error).isprintable()
        return
    assert _CANARY not in sources(program)
    program.backend = program.python_backend("compiling would take a second")
    datapath = Datapath(program, Random(0))
    for port, frame in frames:
        for out, _, state in datapath.ingress(frame, port, 0):
            datapath.egress(state, out, 0, 0, 0, 0)


@functools.cache
def _original(name):
    return compiled(name).device_config, feature_case(name).frames[:12]


def _apply(definition, place, kind, choice):
    places = list(_places(definition))
    node, key = places[place % len(places)]
    kind %= len(_KINDS)
    if kind == _DELETE:
        del node[key]
    elif kind == _REPLACE:
        node[key] = _copy(_VALUES[choice % len(_VALUES)])
    elif kind == _APPEND:
        if isinstance(node, list):
            node.append(_copy(node[key]))
    else:
        donors = [n[k] for n, k in places if kind == _COPY_ANY or k == key]
        node[key] = _copy(donors[choice % len(donors)])


def _places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from _places(value)


def _copy(value):
    return json.loads(json.dumps(value))
