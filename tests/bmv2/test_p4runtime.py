"""P4Runtime as a client sees it. Tests run on both servers, so that BMv2 checks the tests."""

import shutil

import grpc
import pytest
from google.rpc import code_pb2
from p4.v1 import p4runtime_pb2

from mrc_controller import Entry, Schema
from tests.bmv2.features import compiled
from tests.bmv2.process import TIMEOUT, Client, running, status_of

PIPELINE = compiled("control_plane")
SCHEMA = Schema(PIPELINE.p4info)
ARRIVALS = SCHEMA.counter("arrivals").preamble.id
LIMITS = SCHEMA.p4info.meters[0].preamble.id
FRAME = bytes.fromhex("0001 0000 00")
RATES = {"cir": 1000, "cburst": 10, "pir": 2000, "pburst": 20}


@pytest.fixture
def client(switch):
    with switch.client() as primary:
        primary.load(PIPELINE)
        yield primary


def row(name, match, action="forward", priority=0, **fields):
    """A TableEntry that may well be wrong. `fields` replace those of the message."""
    params = {"port": fields.pop("port", 1)} if action == "forward" else {}
    message = SCHEMA.encode(Entry(name, match, action, params, priority))
    for field in fields:
        message.ClearField(field)
    message.MergeFrom(p4runtime_pb2.TableEntry(**fields))
    return message


def update(kind, entry=None, **entity):
    return {"type": kind, "entity": entity or {"table_entry": entry}}


def insert(*arguments, **fields):
    return update("INSERT", row(*arguments, **fields))


def default(name, action="forward", kind="MODIFY", **fields):
    return update(kind, row(name, {}, action, is_default_action=True, **fields))


def group(number, *ports, kind="INSERT"):
    replicas = [{"egress_port": port, "instance": 1} for port in ports]
    entry = {"multicast_group_entry": {"multicast_group_id": number, "replicas": replicas}}
    return update(kind, packet_replication_engine_entry=entry)


def session(number, kind="INSERT", **fields):
    entry = {"clone_session_entry": {"session_id": number, **fields}}
    return update(kind, packet_replication_engine_entry=entry)


def cell(index, **fields):
    return {"index": {"index": index}, **fields}


def call(action="forward", *params):
    [found] = [a.preamble.id for a in SCHEMA.p4info.actions if a.preamble.alias == action]
    values = [{"param_id": number, "value": value} for number, value in params]
    return {"action": {"action_id": found, "params": values}}


def with_action(action):
    entry = row("small", {"a": 1})
    entry.action.CopyFrom(p4runtime_pb2.TableAction(**action))
    return update("INSERT", entry)


def with_match(*fields):
    entry = row("small", {})
    entry.match.extend(p4runtime_pb2.FieldMatch(**field) for field in fields)
    return update("INSERT", entry)


def read_table(client, name, **fields):
    wanted = {"table_id": SCHEMA.table(name).preamble.id, **fields}
    return [entity.table_entry for entity in client.read([{"table_entry": wanted}])]


def ports(entries):
    return sorted(SCHEMA.decode(entry).params["port"] for entry in entries)


ONE = {"field_id": 1, "exact": {"value": b"\1"}}
REFUSED = {
    "INVALID_ARGUMENT": {
        "no update type": update("UNSPECIFIED", row("small", {"a": 1})),
        "table id 0": insert("small", {"a": 1}, table_id=0),
        "exact key left out": insert("small", {}),
        "key given twice": with_match(ONE, ONE),
        "unknown key": with_match({**ONE, "field_id": 9}),
        "wrong match kind": with_match({"field_id": 1, "lpm": {"value": b"\0", "prefix_len": 1}}),
        "key too wide": insert("small", {"a": 1 << 12}),
        "parameter too wide": insert("small", {"a": 1}, port=512),
        "parameter left out": with_action(call()),
        "unknown parameter": with_action(call("forward", (2, b"\1"))),
        "no action": with_action({}),
        "another table's action": with_action(call("measure")),
        "needless priority": insert("small", {"a": 1}, priority=1),
        "no priority": insert("ranked", {"a": (1, 1)}),
        "bits beyond the prefix": insert("prefixes", {"b": (1, 8)}, "measure"),
        "prefix of 0": insert("prefixes", {"b": (0, 0)}, "measure"),
        "prefix too long": insert("prefixes", {"b": (0, 17)}, "measure"),
        "bits outside the mask": insert("ranked", {"a": (3, 1)}, priority=1),
        "mask of 0": insert("ranked", {"a": (0, 0)}, priority=1),
        "empty range": insert("ranked", {"b": (2, 1)}, priority=1),
        "inserted default": default("small", kind="INSERT"),
        "deleted default": default("small", kind="DELETE"),
        "default with a priority": default("small", priority=1),
        "idle timeout": insert("small", {"a": 1}, idle_timeout_ns=10**9),
        "no direct meter": insert("small", {"a": 1}, meter_config=RATES),
        "no direct counter": insert("ranked", {}, priority=1, counter_data={"packet_count": 1}),
        "inserted counter": update("INSERT", counter_entry=cell(0, counter_id=ARRIVALS)),
        "negative index": update("MODIFY", counter_entry=cell(-1, counter_id=ARRIVALS)),
        "group 0": group(0, 1),
        "replica given twice": group(1, 2, 2),
        "session 0": session(0),
        "session too high": session(2**15),
        "unknown table": insert("small", {"a": 1}, table_id=0x02000001),
    },
    "NOT_FOUND": {
        "modified absent entry": update("MODIFY", row("small", {"a": 1})),
        "deleted absent entry": update("DELETE", row("small", {"a": 1})),
        "modified absent group": group(1, kind="MODIFY"),
        "deleted absent session": session(1, "DELETE"),
    },
    "PERMISSION_DENIED": {
        "constant default": default("ranked"),
        "default-only action": insert("small", {"a": 1}, "NoAction"),
        "table-only action": default("prefixes", "measure"),
    },
    "OUT_OF_RANGE": {
        "group too high": group(2**15, 1),
    },
    "UNIMPLEMENTED": {
        "register": update("MODIFY", register_entry={"register_id": 1}),
    },
}


@pytest.mark.parametrize(
    ("wrong", "status"),
    [
        pytest.param(wrong, status, id=name)
        for status, cases in REFUSED.items()
        for name, wrong in cases.items()
    ],
)
def test_a_wrong_update_is_refused_and_changes_nothing(client, wrong, status):
    assert client.write([wrong]) == [status]
    assert ports(entity.table_entry for entity in client.read([{"table_entry": {}}])) == [7]


def test_where_the_two_servers_differ(switch, client):
    """BMv2 is laxer or vaguer here. docs/embedded.md lists these."""
    assert client.write([insert("small", {"a": a}) for a in (1, 2)]) == ["OK", "OK"]
    negative_rate = cell(0, meter_id=LIMITS, config={"cir": -1})
    cases = [  # The update, BMv2's status, and the embedded switch's.
        (with_match({"field_id": 1, "exact": {"value": b""}}), "OK", "INVALID_ARGUMENT"),
        (insert("ranked", {"b": (0, 0xFFFF)}, priority=1), "OK", "INVALID_ARGUMENT"),
        (update("MODIFY", meter_entry=negative_rate), "UNKNOWN", "INVALID_ARGUMENT"),
        (update("MODIFY", counter_entry=cell(4, counter_id=ARRIVALS)), "UNKNOWN", "OUT_OF_RANGE"),
        (session(1, packet_length_bytes=64), "UNKNOWN", "UNIMPLEMENTED"),
        (insert("fixed", {"b": 2}), "UNKNOWN", "PERMISSION_DENIED"),
    ]
    updates, on_bmv2, on_embedded = map(list, zip(*cases, strict=True))
    assert client.write(updates) == (on_bmv2 if switch.engine == "bmv2" else on_embedded)


def test_a_full_table_takes_no_entry(switch, client):
    full = "UNKNOWN" if switch.engine == "bmv2" else "RESOURCE_EXHAUSTED"
    assert client.write([insert("small", {"a": a}) for a in range(4)]) == ["OK"] * 3 + [full]


def test_entries_read_back_as_written(client):
    entries = [
        row("small", {"a": 0xABC}, port=300),
        row("prefixes", {"b": (0x8000, 1)}, "measure"),
        row("ranked", {"a": (4, 6), "b": (0, 9)}, priority=5),
        row("ranked", {}, priority=1),
    ]
    assert set(client.write([update("INSERT", entry) for entry in entries])) == {"OK"}
    found = [entity.table_entry for entity in client.read([{"table_entry": {}}])]
    assert sorted(map(str, found)) == sorted(map(str, [*entries, row("fixed", {"b": 1}, port=7)]))


def test_a_controllers_metadata_is_kept_until_the_entry_is_written_again(client):
    notes = {"metadata": b"\0mine", "controller_metadata": 2**64 - 1}
    noted = [insert("small", {"a": 1}, **notes), default("small", **notes)]
    assert client.write(noted) == ["OK"] * 2
    assert read_table(client, "small") == [noted[0]["entity"]["table_entry"]]
    assert read_table(client, "small", is_default_action=True)[0].metadata == b"\0mine"
    reset = {"table_id": SCHEMA.table("small").preamble.id, "is_default_action": True}
    client.write([update("MODIFY", row("small", {"a": 1})), update("MODIFY", reset)])
    assert read_table(client, "small") == [row("small", {"a": 1})]
    assert read_table(client, "small", is_default_action=True)[0].metadata == b""


@pytest.mark.parametrize("kind", ["action_profile_member", "action_profile_group"])
def test_a_program_without_profiles_has_no_members_or_groups(client, kind):
    assert client.read([{kind: {}}]) == []


def test_a_read_can_name_one_entry(client):
    client.write([insert("small", {"a": a}, port=a) for a in (1, 2)])
    assert ports(read_table(client, "small", match=[ONE])) == [1]
    client.write([update("DELETE", row("small", {"a": 1}))])
    assert read_table(client, "small", match=[ONE]) == []


def test_leading_zero_bytes_name_the_same_entry(client):
    padded = with_match({"field_id": 1, "exact": {"value": b"\0\1"}})
    assert client.write([with_match(ONE), padded]) == ["OK", "ALREADY_EXISTS"]


def test_writes_steer_frames_and_counters_follow(switch, client):
    def port_after(change):
        assert client.write([change]) == ["OK"]
        [(port, _)] = switch.exchange([(2, FRAME)])
        return port

    assert port_after(default("small", port=4)) == 4
    assert port_after(insert("small", {"a": 1}, port=5)) == 5
    assert port_after(update("MODIFY", row("small", {"a": 1}, port=6))) == 6
    [entry] = read_table(client, "small", counter_data={})
    assert (entry.counter_data.packet_count, entry.counter_data.byte_count) == (2, 10)
    assert port_after(update("DELETE", row("small", {"a": 1}))) == 4
    assert ports(read_table(client, "small", is_default_action=True)) == [4]
    reset = {"table_id": entry.table_id, "is_default_action": True}
    assert port_after(update("MODIFY", reset)) == 0
    cells = client.read([{"counter_entry": {}}])
    assert [found.counter_entry.data.packet_count for found in cells] == [0, 0, 5, 0]


def test_counters_can_be_set(client):
    data = {"packet_count": 3, "byte_count": 300}
    direct = {"table_entry": row("small", {"a": 1})}
    updates = [
        insert("small", {"a": 1}),
        update("MODIFY", counter_entry=cell(1, counter_id=ARRIVALS, data=data)),
        update("MODIFY", direct_counter_entry={**direct, "data": data}),
    ]
    assert client.write(updates) == ["OK"] * 3
    wanted = [{"counter_entry": cell(1, counter_id=ARRIVALS)}, {"direct_counter_entry": direct}]
    indexed, attached = client.read(wanted)
    assert indexed.counter_entry.data.byte_count == 300
    assert attached.direct_counter_entry.data.byte_count == 300
    assert client.write([{"type": "DELETE", "entity": entity} for entity in wanted]) == ["OK"] * 2
    indexed, attached = client.read(wanted)
    assert indexed.counter_entry.data.byte_count == 0
    assert attached.direct_counter_entry.data.byte_count == 0


def test_the_meter_of_an_entry_that_matches_anything_is_set_alone(client):
    anything = row("prefixes", {}, "measure")
    client.write([update("INSERT", anything), insert("prefixes", {"b": (0, 8)}, "measure")])
    limit = {"table_entry": anything, "config": RATES}
    assert client.write([update("MODIFY", direct_meter_entry=limit)]) == ["OK"]
    entries = read_table(client, "prefixes", meter_config={})
    assert {len(entry.match): entry.meter_config.cir for entry in entries} == {0: 1000, 1: 0}


def test_meters_read_back_and_reset(client):
    def configured():
        meters = [entity.meter_entry for entity in client.read([{"meter_entry": {}}])]
        return {meter.index.index: meter.config for meter in meters if meter.HasField("config")}

    rates = p4runtime_pb2.MeterConfig(**RATES)
    client.write([update("MODIFY", meter_entry=cell(2, meter_id=LIMITS, config=RATES))])
    assert configured() == {2: rates}
    client.write([update("MODIFY", meter_entry=cell(2, meter_id=LIMITS))])
    assert configured() == {}
    client.write([insert("prefixes", {"b": (0, 8)}, "measure", meter_config=RATES)])
    assert [e.meter_config for e in read_table(client, "prefixes", meter_config={})] == [rates]


def test_multicast_groups_read_back(client):
    changes = [group(1, 4), group(2, 5), group(1, 6, 7, kind="MODIFY"), group(2, kind="DELETE")]
    assert client.write([*changes, group(1, 4)]) == ["OK"] * 4 + ["ALREADY_EXISTS"]
    [found] = client.read([group(0)["entity"]])
    replicas = found.packet_replication_engine_entry.multicast_group_entry.replicas
    assert sorted(replica.egress_port for replica in replicas) == [6, 7]


def test_a_replicas_port_may_be_given_as_bytes(client):
    entry = {"multicast_group_id": 1, "replicas": [{"port": b"\5"}, {"port": b"\1\0"}]}
    entity = {"packet_replication_engine_entry": {"multicast_group_entry": entry}}
    assert client.write([update("INSERT", **entity)]) == ["OK"]
    [found] = client.read([group(1)["entity"]])
    replicas = found.packet_replication_engine_entry.multicast_group_entry.replicas
    assert sorted(replica.port for replica in replicas) == [b"\1\0", b"\5"]
    assert status_of(client.read, [group(2)["entity"]]) == "NOT_FOUND"


def test_a_program_may_come_inside_a_p4deviceconfig(switch, client):
    # This message has the shape of a P4DeviceConfig: a number as field 1, and bytes as field 3.
    program = compiled("control_plane").device_config
    wrapped = b"\x08\x01" + p4runtime_pb2.Replica(port=program).SerializeToString()
    client.load(PIPELINE, p4_device_config=wrapped)
    assert client.write([insert("small", {"a": 1}, port=5)]) == ["OK"]
    assert switch.exchange([(0, FRAME)]) == [(5, FRAME)]


def test_a_p4info_alone_opens_the_program_that_the_switch_started_with(switch, tmp_path):
    program = shutil.copy(PIPELINE.json_path, tmp_path)
    with running(switch.engine, program) as started, started.client() as client:
        client.load(PIPELINE, p4_device_config=b"")
        assert client.write([insert("small", {"a": 1}, port=5)]) == ["OK"]
        assert started.exchange([(0, FRAME)]) == [(5, FRAME)]


def test_a_saved_pipeline_takes_writes_and_forwards_once_committed(switch, client):
    client.write([insert("small", {"a": 1}, port=4)])
    client.load(PIPELINE, "VERIFY_AND_SAVE")
    assert client.write([insert("small", {"a": 1}, port=5)]) == ["OK"]
    assert switch.exchange([(0, FRAME)]) == [(4, FRAME)]
    client.load(PIPELINE, "COMMIT")
    assert switch.exchange([(0, FRAME)]) == [(5, FRAME)]


def test_reconciling_keeps_what_was_written_or_changes_nothing():
    """BMv2 fails at this for any program with a counter, a meter or a constant entry."""
    with running("embedded", PIPELINE.json_path) as switch, switch.client() as client:
        limit = update("MODIFY", meter_entry=cell(2, meter_id=LIMITS, config=RATES))
        metered = insert("prefixes", {"b": (0, 8)}, "measure", meter_config=RATES)
        entries = [insert("small", {"a": 1}, port=4), default("small"), metered]
        assert client.write([*entries, group(1, 2), limit]) == ["OK"] * 5
        switch.exchange([(0, FRAME)])
        everything = [{"table_entry": {"is_default_action": flag}} for flag in (False, True)]
        everything += [group(0)["entity"], {"meter_entry": {}}, {"counter_entry": {}}]
        everything += [{"direct_meter_entry": {}}, {"direct_counter_entry": {}}]
        before = client.read(everything)
        client.load(PIPELINE, "RECONCILE_AND_COMMIT")
        with pytest.raises(grpc.RpcError, match="cannot keep a table_entry"):
            client.load(compiled("match_kinds"), "RECONCILE_AND_COMMIT")
        assert client.read(everything) == before
        assert switch.exchange([(0, FRAME)]) == [(4, FRAME)]


def test_a_new_pipeline_starts_empty_and_keeps_its_cookie(client):
    client.write([insert("small", {"a": 1})])
    client.load(PIPELINE, "VERIFY")
    assert len(read_table(client, "small")) == 1
    client.load(PIPELINE, cookie={"cookie": 77})
    assert read_table(client, "small") == []
    request = p4runtime_pb2.GetForwardingPipelineConfigRequest(device_id=1)
    config = client.stub.GetForwardingPipelineConfig(request, timeout=TIMEOUT).config
    assert (config.cookie.cookie, config.p4_device_config) == (77, PIPELINE.device_config)
    assert config.p4info == SCHEMA.p4info


def test_the_highest_election_id_writes_and_anyone_reads(switch, client):
    with switch.client(election_id=9) as rival:
        assert rival.verdict.status.code == code_pb2.OK
        demotion = next(client.replies).arbitration
        assert (demotion.status.code, demotion.election_id.low) == (code_pb2.ALREADY_EXISTS, 9)
        assert status_of(client.write, [insert("small", {"a": 1})]) == "PERMISSION_DENIED"
        assert status_of(client.load, PIPELINE) == "PERMISSION_DENIED"
        assert rival.write([insert("small", {"a": 1})]) == ["OK"]
        assert len(read_table(client, "small")) == 1
    assert next(client.replies).arbitration.status.code == code_pb2.OK
    assert client.write([insert("small", {"a": 2})]) == ["OK"]


def test_an_election_id_cannot_be_shared(switch, client):
    twin = switch.client()
    assert status_of(twin.__enter__) == "INVALID_ARGUMENT"
    twin.__exit__()
    assert client.write([insert("small", {"a": 1})]) == ["OK"]


def test_a_client_cannot_write_once_its_stream_has_ended(switch):
    with switch.client() as former:
        former.load(PIPELINE)
    assert status_of(former.write, [insert("small", {"a": 1})]) == "PERMISSION_DENIED"


def test_a_write_needs_no_election_id_while_nobody_has_a_stream(switch):
    request = p4runtime_pb2.WriteRequest(device_id=1, updates=[insert("small", {"a": 1})])
    with switch.client() as former:
        former.load(PIPELINE)
        assert status_of(switch.stub.Write, request, timeout=TIMEOUT) == "PERMISSION_DENIED"
    switch.stub.Write(request, timeout=TIMEOUT)
    assert len(read_table(former, "small")) == 1


def test_an_empty_switch_says_so(switch):
    with running(switch.engine) as empty, empty.client() as client:
        assert status_of(client.write, [insert("small", {"a": 1})]) == "FAILED_PRECONDITION"
        assert status_of(read_table, client, "small") == "FAILED_PRECONDITION"


def test_the_embedded_switch_names_its_device_id_and_survives_a_bad_program():
    with running("embedded", PIPELINE.json_path) as switch, switch.client() as client:
        stranger = Client(switch.stub, 2, 5)
        with pytest.raises(grpc.RpcError, match="device id is 1"), stranger:
            pass
        client.write([insert("small", {"a": 1})])
        for damaged, reason in ((b"{", "not a BMv2 program"), (b"\x1a\x09{", "P4DeviceConfig")):
            with pytest.raises(grpc.RpcError, match=reason):
                client.load(PIPELINE, p4_device_config=damaged)
        assert len(read_table(client, "small")) == 1
