"""The wire encoder agrees with protobuf, and reads use it instead of building messages."""

import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from p4.v1 import p4runtime_pb2

from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.entities import Entities
from mrc_bmv2.embedded.program import Program
from mrc_bmv2.embedded.wire import bytes_field, encode, number_field
from tests.bmv2.features import feature_case

OCTETS = st.binary(max_size=200)
ENTRIES = st.fixed_dictionaries(
    {},
    optional={
        "table_id": st.integers(0, 2**32 - 1),
        "match": st.lists(st.builds(lambda value: {"exact": {"value": value}}, OCTETS), max_size=3),
        "action": st.builds(dict, action_profile_member_id=st.integers(0, 2)),
        "priority": st.integers(-(2**31), 2**31 - 1),
        "controller_metadata": st.integers(0, 2**64 - 1),
        "counter_data": st.none() | st.builds(dict, byte_count=st.integers(-(2**63), 2**63 - 1)),
        "is_default_action": st.booleans(),
        "metadata": OCTETS,
    },
)


@given(ENTRIES)
def test_protobuf_reads_what_was_meant(fields):
    entry = p4runtime_pb2.TableEntry
    assert entry.FromString(encode(entry.DESCRIPTOR, fields)) == entry(**fields)


@given(OCTETS, st.integers(-(2**31), 2**31 - 1))
def test_a_fields_own_encoder_agrees(metadata, priority):
    entry = p4runtime_pb2.TableEntry
    encoded = bytes_field(entry.DESCRIPTOR, "metadata")(metadata)
    encoded += number_field(entry.DESCRIPTOR, "priority")(priority)
    assert entry.FromString(encoded) == entry(metadata=metadata, priority=priority)


def test_a_large_counter_is_read_without_a_message_for_each_cell(monkeypatch):
    case = feature_case("control_plane")
    [counter] = case.schema.p4info.counters
    program = json.loads(case.pipeline.device_config)
    [array] = (one for one in program["counter_arrays"] if not one["is_direct"])
    counter.size = array["size"] = 65_536
    datapath = Datapath(Program(json.dumps(program).encode()), Random(0))
    datapath.ingress(bytes(5), 2, 0)
    entities = Entities(case.schema.p4info, datapath)
    wanted = p4runtime_pb2.Entity(counter_entry={})
    with monkeypatch.context() as patch:
        for message in (p4runtime_pb2.Entity, p4runtime_pb2.CounterData):
            patch.setattr(message, "__init__", lambda *_, **__: pytest.fail("a message was built"))
        cells = list(entities.read(wanted))
    assert len(cells) == 65_536
    for index, data in {0: {}, 2: {"packet_count": 1, "byte_count": 5}, 65_535: {}}.items():
        cell = {"counter_id": counter.preamble.id, "index": {"index": index}, "data": data}
        found = p4runtime_pb2.Entity.FromString(cells[index])
        assert found == p4runtime_pb2.Entity(counter_entry=cell)
