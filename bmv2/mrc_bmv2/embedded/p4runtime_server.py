"""The P4Runtime service: the pipeline, batches of reads and writes, and the stream's messages."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Protocol

import grpc
from google.protobuf import empty_pb2, text_format
from google.protobuf.message import DecodeError
from google.rpc import code_pb2, status_pb2
from p4.v1 import p4runtime_pb2

from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.entities import Entities
from mrc_bmv2.embedded.packet_io import PacketCodec
from mrc_bmv2.embedded.streams import Election, Stream
from mrc_bmv2.embedded.table_messages import invalid
from mrc_bmv2.embedded.tables import StatusError
from mrc_bmv2.embedded.wire import bytes_field, encode
from mrc_fabric import InputError

_MAX_CALLS = 64  # Each open stream occupies one of the server's threads.
_REPLY_BYTES = 2**18
_TIMER_SECONDS = 0.05
_DEFAULT_METADATA_LIMIT = 8192  # gRPC's clients may refuse a larger status, unless told otherwise.
# A p4.tmp.P4DeviceConfig opens with the tag of one of its three fields, and JSON never does.
_DEVICE_CONFIG_TAGS = (b"\x08", b"\x12", b"\x1a")
_DEVICE_DATA = (3, 2)  # These are the number and wire type of the field that holds the JSON.
_Set = p4runtime_pb2.SetForwardingPipelineConfigRequest
_Get = p4runtime_pb2.GetForwardingPipelineConfigRequest

_log = logging.getLogger(__name__)


class Target(Protocol):
    """The switch that the service controls."""

    def load(self, program: bytes) -> Datapath: ...
    def use(self, datapath: Datapath) -> None: ...
    def packet_out(self, frame: bytes) -> None: ...
    def port_is_up(self, port: int) -> bool: ...
    def now(self) -> float: ...


class _Pipeline(NamedTuple):
    config: Any
    program: bytes
    datapath: Datapath
    entities: Entities
    packets: PacketCodec


class P4RuntimeService:
    def __init__(self, device_id: int, target: Target) -> None:
        self._device_id = device_id
        self._target = target
        self._election = Election(device_id)
        self._lock = threading.Lock()
        self._program = b""
        # Reads and writes reach the saved pipeline. It is also the running one once committed.
        self._saved: _Pipeline | None = None
        self._running: _Pipeline | None = None

    def preload(self, program: bytes, p4info: str | None) -> None:
        """Loads a program at start-up. Without a P4Info it forwards, but clients cannot see it."""
        self._program = program
        if p4info is None:
            self._target.use(self._target.load(program))
            return
        config = p4runtime_pb2.ForwardingPipelineConfig(p4_device_config=program)
        try:
            text_format.Parse(p4info, config.p4info, allow_unknown_field=True)
            self._saved = self._verify(config)
        except (text_format.ParseError, StatusError) as error:
            raise InputError(f"the P4Info does not fit: {error}") from None
        self._commit(self._saved)

    def start(self, address: str) -> Any:
        options = [("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)]
        server = grpc.server(
            ThreadPoolExecutor(_MAX_CALLS),
            [self._handlers()],
            options=options,
            maximum_concurrent_rpcs=_MAX_CALLS,
        )
        try:
            server.add_insecure_port(address)
        except RuntimeError:
            raise InputError(f"cannot listen for P4Runtime on {address}") from None
        server.start()
        return server

    def packet_in(self, frame: bytes) -> None:
        if self._running and (packet := self._running.packets.packet_in(frame)):
            self._election.notify_primary({"packet": packet})

    def _handlers(self) -> Any:
        """The generated stubs would serialise each reply, and these methods return bytes."""
        unary, requests = grpc.unary_unary_rpc_method_handler, p4runtime_pb2
        methods = {
            "Capabilities": unary(self._capabilities),
            "SetForwardingPipelineConfig": unary(self._set_pipeline, _Set.FromString),
            "GetForwardingPipelineConfig": unary(self._get_pipeline, _Get.FromString),
            "Write": unary(self._write, requests.WriteRequest.FromString),
            "Read": grpc.unary_stream_rpc_method_handler(
                self._read, requests.ReadRequest.FromString
            ),
            "StreamChannel": grpc.stream_stream_rpc_method_handler(
                self._stream_channel, requests.StreamMessageRequest.FromString
            ),
        }
        return grpc.method_handlers_generic_handler("p4.v1.P4Runtime", methods)

    def _capabilities(self, request: bytes, context: Any) -> bytes:
        reply = {"p4runtime_api_version": b"1.3.0"}
        return encode(p4runtime_pb2.CapabilitiesResponse.DESCRIPTOR, reply)

    def _set_pipeline(self, request: Any, context: Any) -> bytes:
        action = request.action
        with _aborting(context):
            self._require_primary(request)
            if action == _Set.UNSPECIFIED or action not in _Set.Action.values():
                raise invalid("the request has no action")
            pipeline = self._loaded() if action == _Set.COMMIT else self._verify(request.config)
            if action == _Set.VERIFY:
                return b""
            with self._lock:
                if action == _Set.RECONCILE_AND_COMMIT and self._saved:
                    pipeline.entities.inherit(self._saved.entities)
                self._saved = pipeline
                if action != _Set.VERIFY_AND_SAVE:
                    self._commit(pipeline)
        return b""

    def _verify(self, config: Any) -> _Pipeline:
        """A client may send the P4Info alone, for the program that the switch already has."""
        target, program = self._target, _unwrapped(config.p4_device_config) or self._program
        if not program:
            raise invalid("the device config is empty, and the switch has no program yet")
        datapath = target.load(program)
        entities = Entities(
            config.p4info, datapath, self._election.notify_primary, target.now, target.port_is_up
        )
        return _Pipeline(config, program, datapath, entities, PacketCodec(config.p4info))

    def _commit(self, pipeline: _Pipeline) -> None:
        if pipeline is not self._running:
            self._running, self._program = pipeline, pipeline.program
            self._target.use(pipeline.datapath)
            if pipeline.entities.has_timers:
                threading.Thread(target=self._run_timers, args=(pipeline,), daemon=True).start()

    def _run_timers(self, pipeline: _Pipeline) -> None:
        while pipeline is self._running:
            with self._lock:
                pipeline.entities.run_timers()
            time.sleep(_TIMER_SECONDS)

    def _get_pipeline(self, request: Any, context: Any) -> bytes:
        with _aborting(context):
            self._require_device(request)
            config = self._loaded().config
        reply = {}
        if config.HasField("cookie"):
            reply["cookie"] = config.cookie.SerializeToString()
        if request.response_type in (_Get.ALL, _Get.P4INFO_AND_COOKIE):
            reply["p4info"] = config.p4info.SerializeToString()
        if request.response_type in (_Get.ALL, _Get.DEVICE_CONFIG_AND_COOKIE):
            reply["p4_device_config"] = config.p4_device_config
        response = p4runtime_pb2.GetForwardingPipelineConfigResponse.DESCRIPTOR
        return encode(response, {"config": reply})

    def _read(self, request: Any, context: Any) -> Iterator[bytes]:
        with _aborting(context), self._lock:
            self._require_device(request)
            entities = self._loaded().entities
            found = [entity for wanted in request.entities for entity in entities.read(wanted)]
        reply, as_reply = (
            bytearray(),
            bytes_field(p4runtime_pb2.ReadResponse.DESCRIPTOR, "entities"),
        )
        for entity in found:
            if len(reply) >= _REPLY_BYTES:
                yield bytes(reply)
                reply.clear()
            reply += as_reply(entity)
        yield bytes(reply)

    def _write(self, request: Any, context: Any) -> bytes:
        failures = {}
        with _aborting(context), self._lock:
            self._require_primary(request)
            entities = self._loaded().entities
            if request.atomicity != request.CONTINUE_ON_ERROR:
                raise StatusError("UNIMPLEMENTED", "only CONTINUE_ON_ERROR is supported")
            for position, update in enumerate(request.updates):
                try:
                    entities.write(update)
                except StatusError as failure:
                    failures[position] = failure
        if failures:
            _refuse_batch(context, failures, len(request.updates))
        return b""

    def _stream_channel(self, requests: Iterator[Any], context: Any) -> Iterator[bytes]:
        stream = Stream()
        threading.Thread(target=self._listen, args=(requests, stream), daemon=True).start()
        with _aborting(context):
            while (message := stream.outbox.get()) is not None:
                if isinstance(message, StatusError):
                    raise message
                yield message

    def _listen(self, requests: Iterator[Any], stream: Stream) -> None:
        last: StatusError | None = None
        try:
            with suppress(grpc.RpcError):
                for request in requests:
                    if request.HasField("arbitration"):
                        self._require_device(request.arbitration)
                        self._election.enter(stream, request.arbitration)
                    else:
                        self._handle_message(request, stream)
        except StatusError as failure:
            last = failure
        finally:
            self._election.leave(stream)
            stream.outbox.put(last)

    def _handle_message(self, request: Any, stream: Stream) -> None:
        """Takes a packet-out or a digest's acknowledgement. A failure leaves the stream open."""
        kind = request.WhichOneof("update")
        try:
            if not self._election.is_primary(stream):
                raise StatusError("PERMISSION_DENIED", "this client is not the primary")
            if kind == "packet":
                self._target.packet_out(self._loaded().packets.frame(request.packet))
            elif kind == "digest_ack":
                self._loaded().entities.acknowledge(request.digest_ack)
            else:
                raise StatusError("UNIMPLEMENTED", "the message is of no known kind")
        except StatusError as failure:
            detail = {"packet": "packet_out", "digest_ack": "digest_list_ack"}.get(kind, "other")
            stream.offer({"error": {**_error(failure), detail: {}}})

    def _require_primary(self, request: Any) -> None:
        self._require_device(request)
        if not self._election.allows(request):
            raise StatusError("PERMISSION_DENIED", "this client is not the primary")

    def _require_device(self, request: Any) -> None:
        if request.device_id != self._device_id:
            raise StatusError("NOT_FOUND", f"this switch's device id is {self._device_id}")

    def _loaded(self) -> _Pipeline:
        if self._saved is None:
            # Clients such as finsy look for these words.
            raise StatusError("FAILED_PRECONDITION", "no forwarding pipeline config has been set")
        return self._saved


@contextmanager
def _aborting(context: Any) -> Iterator[None]:
    try:
        yield
    except StatusError as failure:
        context.abort(grpc.StatusCode[failure.code], str(failure))
    except InputError as error:
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))


def _unwrapped(device_config: bytes) -> bytes:
    """Takes the JSON out of a p4.tmp.P4DeviceConfig, in which older clients send it."""
    if not device_config.startswith(_DEVICE_CONFIG_TAGS):
        return device_config
    try:
        fields = empty_pb2.Empty.FromString(device_config).UnknownFields()
    except DecodeError:
        raise invalid("the device config is neither JSON nor a whole P4DeviceConfig") from None
    found = (f.data for f in fields if (f.field_number, f.wire_type) == _DEVICE_DATA)
    return bytes(next(found, b""))


def _refuse_batch(context: Any, failures: dict[int, StatusError], count: int) -> None:
    """P4Runtime wants a verdict for every update, the good ones too, in the call's metadata."""
    first = min(failures)
    more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
    summary = f"update {first + 1} of {count} was refused: {failures[first]}{more}"
    verdicts = [
        encode(p4runtime_pb2.Error.DESCRIPTOR, _error(failures[n])) if n in failures else b""
        for n in range(count)
    ]
    # Only a type URL's last part has a meaning. Without the rest, twice as many verdicts fit.
    for type_url in (b"type.googleapis.com/p4.v1.Error", b"/p4.v1.Error"):
        details = [{"type_url": type_url, "value": verdict} for verdict in verdicts]
        fields = {"code": code_pb2.UNKNOWN, "message": summary.encode(), "details": details}
        status = encode(status_pb2.Status.DESCRIPTOR, fields)
        if len(status) < _DEFAULT_METADATA_LIMIT - 512:  # The call's other metadata counts too.
            break
    else:
        _log.warning("%s; to see so, a client needs a larger grpc.max_metadata_size", summary)
    context.set_trailing_metadata([("grpc-status-details-bin", status)])
    context.abort(grpc.StatusCode.UNKNOWN, summary)


def _error(failure: StatusError) -> dict[str, Any]:
    return {"canonical_code": code_pb2.Code.Value(failure.code), "message": str(failure).encode()}
