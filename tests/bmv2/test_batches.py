"""A batch in which some updates are refused, as clients with different limits see it."""

import grpc
import pytest
from p4.v1 import p4runtime_pb2, p4runtime_pb2_grpc

from mrc_controller import Entry, Schema
from mrc_controller.client import BATCH_SIZE, SwitchAddress, SwitchClient, SwitchError, Update
from tests.bmv2.comparison import table_entry
from tests.bmv2.features import compiled
from tests.bmv2.process import TIMEOUT, Client, running, status_of

PIPELINE = compiled("control_plane")
SCHEMA = Schema(PIPELINE.p4info)


def prefix(number):
    return Entry("prefixes", {"b": (number, 16)}, "measure")


def insertions(numbers):
    return [table_entry("INSERT", prefix(number))(SCHEMA) for number in numbers]


def test_a_batch_carries_on_past_an_error_and_cannot_be_atomic(switch):
    with switch.client() as client:
        client.load(PIPELINE)
        assert client.write(insertions([1, 1, 2])) == ["OK", "ALREADY_EXISTS", "OK"]
        atomic = status_of(client.write, insertions([3]), atomicity="ROLLBACK_ON_ERROR")
        assert atomic == "UNIMPLEMENTED"
        assert client.write(insertions([2, 3])) == ["ALREADY_EXISTS", "OK"]


def test_the_labs_controller_names_the_refused_entry_of_a_full_batch(switch):
    batch = [Update("insert", prefix(number)) for number in range(BATCH_SIZE)]
    address = SwitchAddress("leaf", switch.options.grpc_address)
    with SwitchClient(address, SCHEMA, TIMEOUT) as client, client.primary():
        client.load_pipeline(PIPELINE.device_config, cookie=1)
        client.write([batch[321]])
        with pytest.raises(SwitchError) as one:
            client.write(batch)
        with pytest.raises(SwitchError) as every:
            client.write(batch)
    assert str(one.value).startswith(f"leaf: cannot insert {prefix(321)}: ALREADY_EXISTS: ")
    assert "more)" not in str(one.value)
    assert str(every.value).endswith(f"(and {BATCH_SIZE - 1} more)")


def test_one_refusal_in_a_large_batch_reaches_a_client_with_default_limits():
    updates = insertions([*range(300), 0, *range(300, 449)])
    with running("embedded", PIPELINE.json_path) as switch, switch.client() as client:
        assert client.write(updates) == ["OK"] * 300 + ["ALREADY_EXISTS"] + ["OK"] * 149
        request = p4runtime_pb2.WriteRequest(updates=updates[:2], **client.identity)
        with pytest.raises(grpc.RpcError, match=r"update 1 of 2 .* exists already \(and 1 more"):
            client.stub.Write(request, timeout=TIMEOUT)


def test_a_refusal_too_large_for_default_limits_is_whole_and_is_logged(tmp_path):
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_metadata_size", 2**20)]
    with (
        (tmp_path / "log").open("w") as log,
        running("embedded", PIPELINE.json_path, log=log) as switch,
        grpc.insecure_channel(switch.options.grpc_address, options) as channel,
        Client(p4runtime_pb2_grpc.P4RuntimeStub(channel), 1, 1) as client,
    ):
        assert client.write(insertions([*range(999), 0])) == ["OK"] * 999 + ["ALREADY_EXISTS"]
    assert "update 1000 of 1000 was refused: an entry with" in (tmp_path / "log").read_text()
