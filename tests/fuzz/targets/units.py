"""A quantity is refused in one short line, or gives a value that survives being written out."""

import math

from pydantic import TypeAdapter

from mrc_fabric import extensions, schema, units

_KINDS = {
    units.parse_rate: TypeAdapter(schema.Rate),
    units.parse_size: TypeAdapter(schema.Size),
    units.parse_duration: TypeAdapter(schema.Duration),
    units.parse_share: TypeAdapter(schema.Share),
}


def seeds():
    quantities = "100 Gbps", "1.5e3kb/s", "8 MiB", "1_024", "10\N{MICRO SIGN}s", "12.5%", ".01"
    matches = "fd00::/8", "0x10&&&0b11", "1..4", "h3", "02:00:00:00:00:01", "10.0.0.1"
    return [text.encode() for text in quantities + matches]


def check(data):
    text = data.decode(errors="replace")
    _attempt(extensions.parse_match, text)
    for parse, kind in _KINDS.items():
        if (value := _attempt(parse, text)) is not None:
            assert 0 <= value < math.inf
            assert math.isclose(parse(kind.dump_python(value, mode="json")), value, rel_tol=1e-12)


def _attempt(parse, text):
    try:
        return parse(text)
    except ValueError as error:
        assert str(error).isprintable()
        assert len(str(error)) < 400
        assert "expected" in str(error) or str(error).startswith(("'", '"'))
        return None
