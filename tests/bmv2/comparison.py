"""Gives BMv2 and the embedded runtime the same entries and frames, and compares their answers."""

import hashlib
import json
import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from p4.v1 import p4runtime_pb2

from mrc_bmv2 import Pipeline
from mrc_bmv2.embedded.codegen import c_backend
from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.entities import Entities
from mrc_bmv2.embedded.packet_io import PacketCodec
from mrc_bmv2.embedded.program import Program
from mrc_bmv2.embedded.scheduler import RateScheduler
from mrc_bmv2.embedded.wire import encode
from mrc_bmv2.launch import PRIORITY_QUEUES
from mrc_controller import Entry, Schema
from tests.conftest import require_compiler

RECORDINGS = Path(__file__).with_name("recordings")
BACKENDS = ("python", "c")
RENEW = "python -m tests.bmv2.renew"
CELLS_READ = 128  # Cases keep to low ports, so a counter's later cells stay at zero.

_NOW = 1.0


@dataclass
class Case:
    name: str
    pipeline: Pipeline
    frames: list  # (port, bytes)
    writes: list = field(default_factory=list)  # Entry, or a function from Schema to an update.
    halfway: list = field(default_factory=list)  # More writes, once half the frames are through.
    timed_counters: tuple = ()  # These depend on how threads interleave, and are left out.
    cpu_port: int | None = None
    packet_outs: list = field(default_factory=list)  # These follow the frames.

    def __post_init__(self):
        self.schema = Schema(self.pipeline.p4info)
        half = len(self.frames) // 2
        self.rounds = [
            (list(map(self._update, self.writes)), self.frames[:half]),
            (list(map(self._update, self.halfway)), self.frames[half:]),
        ]

    def _update(self, write):
        build = table_entry("INSERT", write) if isinstance(write, Entry) else write
        return p4runtime_pb2.Update(**build(self.schema))

    def fingerprint(self):
        program = json.dumps(json.loads(self.pipeline.device_config))
        inputs = repr(
            [([u.SerializeToString() for u in ups], frames) for ups, frames in self.rounds]
            + self.packet_outs
        )
        return {"program": _digest(program.encode(), 16), "inputs": _digest(inputs.encode(), 16)}


@dataclass
class Answers:
    """Frames are compared in no order, since BMv2's ports are served by several threads."""

    sent: list  # (port, bytes); for the controller, "packet-in" or "digest" is the port.
    counters: dict  # A cell's name -> "PACKETS/BYTES", unless it is zero.
    causes: list = field(default_factory=list)  # For each frame sent, the one that came in.

    @property
    def digests(self):
        return [f"{port}:{_digest(frame, 6)}" for port, frame in self.sent]


def table_entry(kind, entry):
    return lambda schema: {"type": kind, "entity": {"table_entry": schema.encode(entry)}}


def multicast_group(number, replicas, kind="multicast_group_entry", key="multicast_group_id"):
    copies = [{"egress_port": port, "instance": instance} for port, instance in replicas]
    entry = {kind: {key: number, "replicas": copies}}
    return lambda _: {"type": "INSERT", "entity": {"packet_replication_engine_entry": entry}}


def clone_session(number, replicas):
    return multicast_group(number, replicas, "clone_session_entry", "session_id")


def action(schema, name, **params):
    [found] = [a for a in schema.p4info.actions if a.preamble.alias == name]
    values = [{"param_id": p.id, "value": params[p.name].to_bytes(2)} for p in found.params]
    return {"action_id": found.preamble.id, "params": values}


def member(profile, number, name=None, kind="INSERT", **params):
    def update(schema):
        entity = {"action_profile_id": id_of(schema.p4info.action_profiles, profile)}
        entity |= {"member_id": number, "action": name and action(schema, name, **params)}
        return {"type": kind, "entity": {"action_profile_member": entity}}

    return update


def group(profile, number, weights, kind="INSERT", watch=None, **fields):
    """`weights` and `watch` give a weight, and any watched port, by the member's number."""
    ports = {n: port.to_bytes(1) for n, port in (watch or {}).items()}
    members = [
        {"member_id": n, "weight": w, "watch_port": ports.get(n)} for n, w in weights.items()
    ]

    def update(schema):
        entity = {"action_profile_id": id_of(schema.p4info.action_profiles, profile)}
        entity |= {"group_id": number, "members": members, **fields}
        return {"type": kind, "entity": {"action_profile_group": entity}}

    return update


def indirect(table, key, kind="INSERT", *, member=None, group=None, tags=None, mask=None):
    """An entry that names a member or a group, or has a set: each tag's value and weight."""
    value = {"value": key.to_bytes(1)}
    match = {"ternary": {**value, "mask": mask.to_bytes(1)}} if mask else {"exact": value}

    def update(schema):
        target = {"action_profile_member_id": member, "action_profile_group_id": group}
        if tags is not None:
            actions = [
                {"action": action(schema, "tag", value=tag), "weight": weight}
                for tag, weight in tags.items()
            ]
            target = {"action_profile_action_set": {"action_profile_actions": actions}}
        entry = {
            "table_id": schema.table(table).preamble.id,
            "match": [{"field_id": 1, **match}],
            "priority": 1 if mask else 0,
            "action": target,
        }
        return {"type": kind, "entity": {"table_entry": entry}}

    return update


def digest(name, kind="INSERT", **config):
    def update(schema):
        entry = {"digest_id": id_of(schema.p4info.digests, name), "config": config}
        return {"type": kind, "entity": {"digest_entry": entry}}

    return update


def id_of(objects, alias):
    [found] = [item.preamble.id for item in objects if item.preamble.alias == alias]
    return found


def meter(name, index, **config):
    def update(schema):
        [found] = [m.preamble.id for m in schema.p4info.meters if m.preamble.name.endswith(name)]
        entry = {"meter_id": found, "index": {"index": index}, "config": config}
        return {"type": "MODIFY", "entity": {"meter_entry": entry}}

    return update


def direct_meter(entry, **config):
    def update(schema):
        row = schema.encode(entry)
        row.ClearField("action")
        entity = {"direct_meter_entry": {"table_entry": row, "config": config}}
        return {"type": "MODIFY", "entity": entity}

    return update


def run_in_process(case, datapath=None):
    """The embedded runtime as the simulator uses it, with the clock stopped."""
    datapath = datapath or new_datapath(case)
    packets, scheduler = PacketCodec(case.schema.p4info), RateScheduler(PRIORITY_QUEUES)
    sent, causes = [], []

    def notify(fields):
        reply = p4runtime_pb2.StreamMessageResponse
        sent.extend(_from_stream([reply.FromString(encode(reply.DESCRIPTOR, fields))]))

    def send(port, frame):
        if port != case.cpu_port:
            sent.append((port, frame))
        elif packet := packets.packet_in(frame):
            notify({"packet": packet})

    def forward(port, frame):
        scheduler.enqueue(datapath, datapath.ingress(frame, port, _NOW), _NOW)
        while scheduler.next_departure < math.inf:
            scheduler.send_due(_NOW, send)
        causes.extend([(port, frame)] * (len(sent) - len(causes)))

    entities = Entities(case.schema.p4info, datapath, notify, lambda: _NOW)
    for updates, frames in case.rounds:
        for update in updates:
            entities.write(update)
        for port, frame in frames:
            forward(port, frame)
    for packet in case.packet_outs:
        forward(case.cpu_port, packets.frame(p4runtime_pb2.PacketOut(**packet)))

    def read(wanted):
        found = (found for one in wanted for found in entities.read(p4runtime_pb2.Entity(**one)))
        return list(map(p4runtime_pb2.Entity.FromString, found))

    return Answers(sent, _read_counters(case, read), causes)


def new_datapath(case, backend=None):
    """The back end is "c" or "python", or else the one that users would get."""
    program = Program(case.pipeline.device_config)
    if backend == "c":
        require_compiler()
        program.backend = program.c_backend()
    elif backend == "python":
        program.backend = program.python_backend("as the test asks")
    return Datapath(program, Random(0))


def sources(program):
    """All the code that is generated for a program."""
    try:
        return program.python_source + c_backend.generate(program.stages)
    except c_backend.TooWide:
        return program.python_source


def run_on(switch, case):
    with switch.client() as client:
        client.load(case.pipeline)
        sent = []
        for updates, frames in case.rounds:
            statuses = client.write(updates)
            assert set(statuses) <= {"OK"}, statuses
            sent += switch.exchange(frames)
        for packet in case.packet_outs:
            client.tell(packet=packet)
        sent += _from_stream(client.catch_up())
        sent += switch.exchange([])
        sent += _from_stream(client.catch_up())
        return Answers(sent, _read_counters(case, client.read))


def _from_stream(replies):
    """How samples are gathered into lists depends on timing, so each is compared alone."""
    for reply in replies:
        assert reply.WhichOneof("update") in ("packet", "digest"), reply
        if reply.HasField("packet"):
            yield "packet-in", reply.packet.SerializeToString()
        for data in reply.digest.data:
            yield "digest", reply.digest.digest_id.to_bytes(4) + data.SerializeToString()


def record(case, answers, version):
    digests = sorted(answers.digests)
    recording = {
        "bmv2": version,
        **case.fingerprint(),
        "counters": dict(sorted(answers.counters.items())),
        "sent": [" ".join(digests[at : at + 10]) for at in range(0, len(digests), 10)],
    }
    (RECORDINGS / f"{case.name}.json").write_text(json.dumps(recording, indent=0) + "\n")


def assert_same_as_recording(case, answers):
    path = RECORDINGS / f"{case.name}.json"
    remedy = f"with BMv2 on PATH, run `{RENEW} {case.name}`"
    assert path.exists(), f"{case.name} has no recording; {remedy}"
    recording = json.loads(path.read_text())
    for part, digest in case.fingerprint().items():
        assert recording[part] == digest, f"{path.name} is older than its {part}; {remedy}"
    _assert_same(answers, " ".join(recording["sent"]).split(), recording["counters"], {})


def assert_same(embedded, bmv2):
    _assert_same(
        embedded, bmv2.digests, bmv2.counters, dict(zip(bmv2.digests, bmv2.sent, strict=True))
    )


def _assert_same(embedded, digests, counters, frames):
    ours, theirs = Counter(embedded.digests), Counter(digests)
    lines = []
    for digest in list(ours - theirs)[:3]:
        at = embedded.digests.index(digest)
        lines += [f"given          {_show(*cause)}" for cause in embedded.causes[at : at + 1]]
        lines += [f"only embedded  {_show(*embedded.sent[at])}"]
    for digest in list(theirs - ours)[:3]:
        lines += [f"only BMv2      {_show(*frames[digest]) if frames else digest}"]
    summary = (
        f"{(theirs - ours).total()} missing, {(ours - theirs).total()} extra, of {len(digests)}"
    )
    assert not lines, "\n".join([summary, *lines])
    wrong = {
        cell: (embedded.counters.get(cell), counters.get(cell))
        for cell in {*embedded.counters, *counters}
        if embedded.counters.get(cell) != counters.get(cell)
    }
    assert not wrong, f"counters, as (embedded, BMv2): {wrong}"


def _read_counters(case, read):
    p4info = case.schema.p4info
    names = {item.preamble.id: item.preamble.alias for item in (*p4info.counters, *p4info.tables)}
    wanted = [
        {"counter_entry": {"counter_id": counter.preamble.id, "index": {"index": index}}}
        for counter in p4info.counters
        if counter.preamble.alias not in case.timed_counters
        for index in range(min(counter.size, CELLS_READ))
    ] + [
        {"direct_counter_entry": {"table_entry": {"table_id": counter.direct_table_id}}}
        for counter in p4info.direct_counters
    ]
    cells = {}
    for entity in read(wanted):
        cell = getattr(entity, entity.WhichOneof("entity"))
        if entity.HasField("counter_entry"):
            name = f"{names[cell.counter_id]}[{cell.index.index}]"
        else:
            name = f"{names[cell.table_entry.table_id]}[{_describe(cell.table_entry)}]"
        if cell.data.packet_count or cell.data.byte_count:
            cells[name] = f"{cell.data.packet_count}/{cell.data.byte_count}"
    return cells


def _describe(entry):
    """Reads values as numbers, because servers differ over leading zero bytes."""
    parts = []
    for match in sorted(entry.match, key=lambda match: match.field_id):
        values = [v for _, v in getattr(match, match.WhichOneof("field_match_type")).ListFields()]
        parts.append(
            "/".join(f"{int.from_bytes(v):x}" if type(v) is bytes else str(v) for v in values)
        )
    return " ".join(parts)


def _digest(content, digits):
    return hashlib.sha256(content).hexdigest()[:digits]


def _show(port, frame):
    return f"port {port}, {len(frame)} bytes: {frame[:200].hex()}"
