"""A real switch process, BMv2 or `mrc switch`, driven through the same three sockets."""

import queue
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

import grpc
import pynng
import pytest
from google.rpc import code_pb2, status_pb2
from p4.v1 import p4runtime_pb2, p4runtime_pb2_grpc
from pyroute2 import IPRoute

from mrc_bmv2.launch import SwitchOptions
from mrc_bmv2.queue_setup import set_queues
from mrc_controller import Schema
from mrc_fabric import MrcError

MRC = [sys.executable, "-m", "mrc_lab"]
TIMEOUT = 60

_HEADER = struct.Struct("<iii")
_PACKET_IN, _PACKET_OUT, _INFO_REQUEST = 3, 4, 5


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)


def status_of(attempt, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        attempt(*arguments, **options)
    return caught.value.code().name


@contextmanager
def veths(*names):
    """Makes a pair for each name. The other end of NAME is NAME-far."""
    with IPRoute() as links, ExitStack() as stack:
        for name in names:
            links.link("add", ifname=name, kind="veth", peer=f"{name}-far")
            stack.callback(links.link, "del", index=socket.if_nametoindex(name))
            for end in (name, f"{name}-far"):
                links.link("set", index=socket.if_nametoindex(end), state="up")
        yield links


@contextmanager
def running(engine, program=None, interfaces=None, log=subprocess.DEVNULL, **settings):
    with tempfile.TemporaryDirectory() as folder:
        address = None if interfaces else f"ipc://{folder}/ports"
        options = SwitchOptions(interfaces or {}, *free_ports(2), packet_in=address, **settings)
        name, *flags = options.bmv2_command()
        if program:
            flags[flags.index("--no-p4")] = str(program)
        command = [name, *flags] if engine == "bmv2" else [*MRC, "switch", *flags]
        with subprocess.Popen(command, stdout=log) as process:
            try:
                with ExitStack() as stack:
                    yield SwitchProcess(engine, process, options, stack)
            finally:
                process.kill()


class SwitchProcess:
    def __init__(self, engine, process, options, stack):
        self.engine, self.process, self.options = engine, process, options
        wait_until(lambda: self._listens(options.grpc_port), "P4Runtime")
        wait_until(lambda: self._listens(options.thrift_port) and self._deepen_queues(), "Thrift")
        settings = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        channel = stack.enter_context(grpc.insecure_channel(options.grpc_address, settings))
        self.stub = p4runtime_pb2_grpc.P4RuntimeStub(channel)
        if not options.packet_in:
            return
        self._arrivals = queue.SimpleQueue()
        self._ports = pynng.Pair0(dial=options.packet_in, send_timeout=TIMEOUT * 1000)
        reader = threading.Thread(target=self._keep_receiving, daemon=True)
        reader.start()
        stack.callback(reader.join)
        stack.callback(self._ports.close)

    def client(self, election_id=1):
        return Client(self.stub, self.options.device_id, election_id)

    def send(self, frames):
        for port, frame in frames:
            self._ports.send(_HEADER.pack(_PACKET_IN, port, len(frame)) + frame)

    def receive(self):
        message = self._arrivals.get(timeout=TIMEOUT)
        kind, port, _ = _HEADER.unpack_from(message)
        return (port, message[_HEADER.size :]) if kind == _PACKET_OUT else None

    def exchange(self, frames):
        """Every (port, frame) that the switch sends in answer, once it has nothing left to do."""
        self.send(frames)
        sent = self._catch_up()
        while True:
            for _ in range(3):  # The threads are not all sampled at once, so look again.
                wait_until(self._is_asleep, "the switch to finish")
            if not (late := self._catch_up()):
                return sent
            sent += late

    def _catch_up(self):
        """The reply shows that the switch has read all that came before the request."""
        self._ports.send(_HEADER.pack(_INFO_REQUEST, 0, 0))
        return list(iter(self.receive, None))

    def _is_asleep(self):
        assert self.process.poll() is None, "the switch has died"
        with suppress(FileNotFoundError, ProcessLookupError):
            threads = Path(f"/proc/{self.process.pid}/task").glob("*/stat")
            return all(stat.read_text().rpartition(") ")[2][0] == "S" for stat in threads)
        return False

    def _listens(self, port):
        assert self.process.poll() is None, "the switch has died"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def _deepen_queues(self):
        """BMv2 listens a moment before it has registered the service."""
        with suppress(MrcError):
            set_queues("the switch", self.options.thrift_port, [], {})
            return True
        return False

    def _keep_receiving(self):
        with suppress(pynng.Closed):
            while True:
                self._arrivals.put(self._ports.recv())


class Client:
    """A raw P4Runtime client. Entities are messages, or dictionaries of their fields."""

    def __init__(self, stub, device_id, election_id):
        self.stub = stub
        self.identity = {"device_id": device_id, "election_id": {"low": election_id}}
        self._requests = queue.SimpleQueue()
        self.replies = stub.StreamChannel(iter(self._requests.get, None), timeout=TIMEOUT * 2)
        self.tell(arbitration=self.identity)

    def __enter__(self):
        self.verdict = next(self.replies).arbitration
        return self

    def __exit__(self, *_):
        """The switch has let go of the election id once it ends the stream."""
        self._requests.put(None)
        with suppress(grpc.RpcError):
            list(self.replies)

    def tell(self, **message):
        self._requests.put(p4runtime_pb2.StreamMessageRequest(**message))

    def catch_up(self):
        """Returns the stream's unread messages, once the switch has read all that was told it.

        A higher election id always draws a reply, which marks the end of them.
        """
        self.identity["election_id"]["low"] += 1
        self.tell(arbitration=self.identity)
        return list(takewhile(lambda reply: not reply.HasField("arbitration"), self.replies))

    def load(self, pipeline, action="VERIFY_AND_COMMIT", **config):
        config = {
            "p4info": Schema(pipeline.p4info).p4info,
            "p4_device_config": pipeline.device_config,
            **config,
        }
        request = p4runtime_pb2.SetForwardingPipelineConfigRequest(
            action=action, config=config, **self.identity
        )
        self.stub.SetForwardingPipelineConfig(request, timeout=TIMEOUT)

    def write(self, updates, **options):
        """Returns the status of each update."""
        request = p4runtime_pb2.WriteRequest(updates=updates, **self.identity, **options)
        try:
            self.stub.Write(request, timeout=TIMEOUT)
        except grpc.RpcError as error:
            details = dict(error.trailing_metadata()).get("grpc-status-details-bin", b"")
            packed = status_pb2.Status.FromString(details).details
            if error.code() != grpc.StatusCode.UNKNOWN or not packed:
                raise
            results = [p4runtime_pb2.Error.FromString(result.value) for result in packed]
            return [code_pb2.Code.Name(result.canonical_code) for result in results]
        return ["OK"] * len(updates)

    def read(self, entities):
        request = p4runtime_pb2.ReadRequest(device_id=self.identity["device_id"], entities=entities)
        replies = self.stub.Read(request, timeout=TIMEOUT)
        return [entity for reply in replies for entity in reply.entities]
