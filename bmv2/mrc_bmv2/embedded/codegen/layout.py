"""Assigns a variable to each header, field and stateful object, and emits their first values."""

from dataclasses import dataclass, replace

from mrc_bmv2.embedded.codegen.source import (
    Json,
    Lines,
    Unsupported,
    as_tuple,
    branches,
    mask,
    padded,
)

MAX_FIELD_BITS = 2**16
NOT_TRUNCATED = 2**62
TIMESTAMP = f"int(now * 1e6) & {mask(48)}"

# These variables travel with a packet besides its fields, in this order in its state tuple.
#   frame, offset  the frame as it came in, and where its payload starts
#   in_port        the port that it came in by, which a program cannot change
#   received       len(frame), which is what counters and meters charge
#   length         the frame's length with headers added and removed
#   truncate_to    the shortest length given to truncate()
#   clone          the (session, field list) of a requested clone
#   reinject       the field list of a requested resubmit or recirculate
PACKET_VARIABLES = (
    "frame",
    "offset",
    "in_port",
    "received",
    "length",
    "truncate_to",
    "clone",
    "reinject",
)

# Each member of these JSON sections gets a variable, whose name starts with the given prefix.
_OBJECT_PREFIXES = {"counter_arrays": "c", "register_arrays": "r", "meter_arrays": "m"}


@dataclass(frozen=True)
class Field:
    variable: str
    width: int  # A varbit has width 0, and its variable holds bytes.
    signed: bool = False

    @property
    def bits(self) -> str:
        """An expression for the field as an unsigned number, as it would be on the wire."""
        return f"({self.variable} & {mask(self.width)})" if self.signed else self.variable


@dataclass(frozen=True)
class Header:
    valid: str
    fields: dict[str, Field]
    is_metadata: bool
    max_bytes: int
    siblings: tuple[str, ...] = ()  # These hold the validity of the other headers of its union.

    @property
    def invalidate_siblings(self) -> Lines:
        """The code that must follow whatever makes this header valid."""
        return [f"{valid} = 0" for valid in self.siblings]

    @property
    def fixed_bytes(self) -> int:
        return sum(field.width for field in self.fields.values()) // 8

    @property
    def varbit(self) -> Field | None:
        return next((field for field in self.fields.values() if not field.width), None)

    @property
    def size(self) -> str:
        return str(self.fixed_bytes) + (f" + len({self.varbit.variable})" if self.varbit else "")

    @property
    def variables(self) -> list[str]:
        values = [field.variable for field in self.fields.values()]
        return values if self.is_metadata else [self.valid, *values]


@dataclass(frozen=True)
class Stack:
    count: str
    elements: list[Header]


@dataclass(frozen=True)
class Union:
    members: dict[str, Header]

    @property
    def variables(self) -> list[str]:
        return [variable for header in self.members.values() for variable in header.variables]


@dataclass(frozen=True)
class UnionStack:
    count: str
    elements: list[Union]

    def member(self, name: str) -> Stack:
        """Views one member of every union as a stack of headers."""
        return Stack(self.count, [union.members[name] for union in self.elements])


class Layout:
    def __init__(self, program: Json) -> None:
        self.program = program
        types = {kind["name"]: kind for kind in program["header_types"]}
        self.headers = {
            header["name"]: _header(number, header, types[header["header_type"]])
            for number, header in enumerate(program["headers"])
        }
        unions = {union["id"]: self._union(union) for union in program.get("header_unions", [])}
        self.unions = {u["name"]: unions[u["id"]] for u in program.get("header_unions", [])}
        self.union_stacks = {
            stack["name"]: UnionStack(f"u{number}", [unions[i] for i in stack["header_union_ids"]])
            for number, stack in enumerate(program.get("header_union_stacks", []))
        }
        by_id = {header["id"]: self.headers[header["name"]] for header in program["headers"]}
        self.stacks = {
            stack["name"]: Stack(f"s{number}", [by_id[i] for i in stack["header_ids"]])
            for number, stack in enumerate(program.get("header_stacks", []))
        }
        self.objects = {
            (section, item["name"]): f"{prefix}{number}"
            for section, prefix in _OBJECT_PREFIXES.items()
            for number, item in enumerate(program.get(section, []))
        }
        self.tables = {
            table["name"]: f"t{number}"
            for number, table in enumerate(t for p in program["pipelines"] for t in p["tables"])
        }
        self.actions = {action["id"]: action for action in program["actions"]}
        self.messages: list[str] = []  # Generated code refers to log_msg's texts by index here.

        headers = self.headers.values()
        self.metadata = [v for header in headers if header.is_metadata for v in header.variables]
        self.parsed = [v for header in headers if not header.is_metadata for v in header.variables]
        self.parsed += [stack.count for stack in self.stacks.values()]
        self.parsed += [stack.count for stack in self.union_stacks.values()]
        self.state = [*PACKET_VARIABLES, *self.metadata, *self.parsed]

    def field(self, reference: list[str]) -> Field:
        header, name = reference
        if name == "$valid$":
            return Field(self.headers[header].valid, 1)
        return self.headers[header].fields[name]

    def key_parts(self, table: Json) -> list[tuple[Json, int]]:
        """Returns each key of a table, with its shift in the one integer that a lookup takes."""
        widths = [padded(self.field(part["target"]).width) for part in table["key"]]
        return [(part, sum(widths[n + 1 :])) for n, part in enumerate(table["key"])]

    def standard(self, name: str) -> str:
        return self.field(["standard_metadata", name]).variable

    def find(self, section: str, name: str) -> Json:
        by_name: dict[str, Json] = {item["name"]: item for item in self.program[section]}
        return by_name[name]

    def error(self, name: str) -> int:
        return int(dict(self.program["errors"])[name])

    def _union(self, union: Json) -> Union:
        """Also tells each of the union's headers which others it excludes."""
        names_by_id = {header["id"]: header["name"] for header in self.program["headers"]}
        names = [names_by_id[header_id] for header_id in union["header_ids"]]
        if any(self.headers[name].is_metadata for name in names):
            raise Unsupported(f"metadata in a header union ({union['name']})")
        for name in names:
            siblings = tuple(self.headers[other].valid for other in names if other != name)
            self.headers[name] = replace(self.headers[name], siblings=siblings)
        members = self.find("header_union_types", union["union_type"])["headers"]
        pairs = zip(members, names, strict=True)
        return Union({member: self.headers[name] for (member, _), name in pairs})


def _header(number: int, header: Json, kind: Json) -> Header:
    fields = {}
    bits = 0
    for position, (name, width, *flags) in enumerate(kind["fields"]):
        if any(flags[1:]):
            raise Unsupported(f"saturating fields ({kind['name']}.{name})")
        if width == "*" and (bits % 8 or "length_exp" in kind):
            raise Unsupported(f"this variable-length field ({kind['name']}.{name})")
        if width != "*" and not 0 < int(width) <= MAX_FIELD_BITS:
            raise Unsupported(f"a field of {width} bits ({kind['name']}.{name})")
        width = 0 if width == "*" else int(width)
        fields[name] = Field(f"h{number}_{position}", width, any(flags[:1]))
        bits += width
    is_metadata = bool(header["metadata"])
    if bits % 8 and not is_metadata:
        raise Unsupported(f"a header that is not whole bytes ({kind['name']})")
    return Header(
        "1" if is_metadata else f"h{number}", fields, is_metadata, int(kind.get("max_length", 0))
    )


def initial_values(layout: Layout) -> Lines:
    varbits = [header.varbit.variable for header in layout.headers.values() if header.varbit]
    return [
        " = ".join([*layout.metadata, *layout.parsed, "offset", "peeked", "digest", "0"]),
        *(f"{variable} = b''" for variable in varbits),
        "in_port = port",
        "clone = reinject = None",
        f"truncate_to = {NOT_TRUNCATED}",
    ]


def frame_lengths(layout: Layout) -> Lines:
    return [f"received = length = {layout.standard('packet_length')} = len(frame)"]


def report_digest(layout: Layout) -> Lines:
    """As in BMv2, only a packet's last digest counts, and its fields are read as ingress ends."""
    cases = []
    for digest in layout.program.get("learn_lists", []):
        if any(element["type"] != "field" for element in digest["elements"]):
            raise Unsupported(f"a digest of anything but fields ({digest['name']})")
        fields = [layout.field(element["value"]) for element in digest["elements"]]
        if not all(field.width for field in fields):
            raise Unsupported(f"a variable-length field in a digest ({digest['name']})")
        number, sample = int(digest["id"]), as_tuple(field.bits for field in fields)
        cases.append((f"digest == {number}", [f"learn({number}, {sample})"]))
    return branches(cases)


def egress_metadata(layout: Layout) -> Lines:
    standard = layout.standard
    return [
        f"{standard('egress_port')} = port",
        f"{standard('egress_spec')} = (drop_port + 1) & 511",
        f"{standard('packet_length')} = length & {mask(32)}",
        f"{standard('enq_timestamp')} = int(enqueued_at * 1e6) & {mask(32)}",
        f"{standard('enq_qdepth')} = depth_in & {mask(19)}",
        f"{standard('deq_timedelta')} = int((now - enqueued_at) * 1e6) & {mask(32)}",
        f"{standard('deq_qdepth')} = depth_out & {mask(19)}",
        f"{standard('egress_global_timestamp')} = {TIMESTAMP}",
    ]
