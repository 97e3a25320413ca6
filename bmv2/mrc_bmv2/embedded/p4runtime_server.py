"""The P4Runtime service: elections, the pipeline, and batches."""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf import text_format
from google.rpc import code_pb2, status_pb2
from p4.v1 import p4runtime_pb2, p4runtime_pb2_grpc

from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.entities import Entities
from mrc_bmv2.embedded.tables import StatusError
from mrc_fabric import InputError

_MAX_CALLS = 64  # Each open stream occupies one of the server's threads.
_Set = p4runtime_pb2.SetForwardingPipelineConfigRequest
_Get = p4runtime_pb2.GetForwardingPipelineConfigRequest
_Outbox = queue.SimpleQueue[Any]


class P4RuntimeService:
    """As in BMv2, the primary is the connected client with the highest election id."""

    def __init__(
        self, device_id: int, load: Callable[[bytes], Datapath], run: Callable[[Datapath], None]
    ) -> None:
        self._device_id = device_id
        self._load = load
        self._run = run
        self._lock = threading.RLock()
        self._clients: dict[_Outbox, int] = {}
        self._config: Any = None
        self._entities: Entities | None = None

    def preload(self, device_config: bytes, p4info: str) -> None:
        """Loads a pipeline at start-up, as if a client had set it."""
        config = p4runtime_pb2.ForwardingPipelineConfig(p4_device_config=device_config)
        datapath = self._load(device_config)
        try:
            text_format.Parse(p4info, config.p4info, allow_unknown_field=True)
            self._config, self._entities = config, Entities(config.p4info, datapath)
        except (text_format.ParseError, StatusError) as error:
            raise InputError(f"the P4Info does not fit: {error}") from None
        self._run(datapath)

    def start(self, address: str) -> Any:
        options = [("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)]
        server = grpc.server(
            ThreadPoolExecutor(_MAX_CALLS), options=options, maximum_concurrent_rpcs=_MAX_CALLS
        )
        p4runtime_pb2_grpc.add_P4RuntimeServicer_to_server(self, server)
        try:
            server.add_insecure_port(address)
        except RuntimeError:
            raise InputError(f"cannot listen for P4Runtime on {address}") from None
        server.start()
        return server

    def Capabilities(self, request: Any, context: Any) -> Any:
        return p4runtime_pb2.CapabilitiesResponse(p4runtime_api_version="1.3.0")

    def SetForwardingPipelineConfig(self, request: Any, context: Any) -> Any:
        self._require_primary(request, context)
        if request.action not in (_Set.VERIFY, _Set.VERIFY_AND_COMMIT):
            context.abort(
                grpc.StatusCode.UNIMPLEMENTED, "only VERIFY and VERIFY_AND_COMMIT are supported"
            )
        try:
            datapath = self._load(request.config.p4_device_config)
            entities = Entities(request.config.p4info, datapath)
        except (InputError, StatusError) as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        if request.action == _Set.VERIFY_AND_COMMIT:
            with self._lock:
                self._config, self._entities = request.config, entities
                self._run(datapath)
        return p4runtime_pb2.SetForwardingPipelineConfigResponse()

    def GetForwardingPipelineConfig(self, request: Any, context: Any) -> Any:
        self._loaded(request, context)
        reply = p4runtime_pb2.GetForwardingPipelineConfigResponse()
        if self._config.HasField("cookie"):
            reply.config.cookie.CopyFrom(self._config.cookie)
        if request.response_type in (_Get.ALL, _Get.P4INFO_AND_COOKIE):
            reply.config.p4info.CopyFrom(self._config.p4info)
        if request.response_type in (_Get.ALL, _Get.DEVICE_CONFIG_AND_COOKIE):
            reply.config.p4_device_config = self._config.p4_device_config
        return reply

    def Read(self, request: Any, context: Any) -> Iterator[Any]:
        entities = self._loaded(request, context)
        try:
            with self._lock:
                found = [entity for wanted in request.entities for entity in entities.read(wanted)]
        except StatusError as failure:
            context.abort(grpc.StatusCode[failure.code], str(failure))
        for start in range(0, max(len(found), 1), 4096):
            yield p4runtime_pb2.ReadResponse(entities=found[start : start + 4096])

    def Write(self, request: Any, context: Any) -> Any:
        self._require_primary(request, context)
        entities = self._loaded(request, context)
        if request.atomicity != request.CONTINUE_ON_ERROR:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "only CONTINUE_ON_ERROR is supported")
        results = [p4runtime_pb2.Error() for _ in request.updates]
        with self._lock:
            for update, result in zip(request.updates, results, strict=True):
                try:
                    entities.write(update)
                except StatusError as failure:
                    result.canonical_code = code_pb2.Code.Value(failure.code)
                    result.message = str(failure)
        if any(result.canonical_code for result in results):
            status = status_pb2.Status(code=code_pb2.UNKNOWN, message="some updates failed")
            for result in results:
                status.details.add().Pack(result)
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            context.abort(grpc.StatusCode.UNKNOWN, status.message)
        return p4runtime_pb2.WriteResponse()

    def StreamChannel(self, requests: Iterator[Any], context: Any) -> Iterator[Any]:
        outbox: _Outbox = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(requests, outbox), daemon=True).start()
        for message in iter(outbox.get, None):
            if isinstance(message, StatusError):
                context.abort(grpc.StatusCode[message.code], str(message))
            yield message

    def _listen(self, requests: Iterator[Any], outbox: _Outbox) -> None:
        last: StatusError | None = None
        with suppress(grpc.RpcError):
            try:
                for request in requests:
                    if request.HasField("arbitration"):
                        self._arbitrate(request.arbitration, outbox)
                    else:
                        error = {
                            "canonical_code": code_pb2.UNIMPLEMENTED,
                            "message": "there is no CPU port",
                        }
                        outbox.put(p4runtime_pb2.StreamMessageResponse(error=error))
            except StatusError as failure:
                last = failure
        with self._lock:
            primary = self._primary
            if self._clients.pop(outbox, None) == primary:
                self._announce(list(self._clients))
        outbox.put(last)

    def _arbitrate(self, request: Any, outbox: _Outbox) -> None:
        if request.device_id != self._device_id:
            raise StatusError("NOT_FOUND", f"this switch's device id is {self._device_id}")
        election_id = _election_id(request)
        with self._lock:
            if any(
                taken == election_id
                for other, taken in self._clients.items()
                if other is not outbox
            ):
                raise StatusError("INVALID_ARGUMENT", "another client has this election id")
            primary = self._primary
            self._clients[outbox] = election_id
            self._announce([outbox] if self._primary == primary else list(self._clients))

    def _announce(self, outboxes: list[_Outbox]) -> None:
        high, low = divmod(self._primary or 0, 2**64)
        for outbox in outboxes:
            code = (
                code_pb2.OK if self._clients[outbox] == self._primary else code_pb2.ALREADY_EXISTS
            )
            arbitration = {
                "device_id": self._device_id,
                "election_id": {"high": high, "low": low},
                "status": {"code": code},
            }
            outbox.put(p4runtime_pb2.StreamMessageResponse(arbitration=arbitration))

    @property
    def _primary(self) -> int | None:
        return max(self._clients.values(), default=None)

    def _require_primary(self, request: Any, context: Any) -> None:
        self._require_device(request, context)
        with self._lock:
            if _election_id(request) != self._primary:
                context.abort(grpc.StatusCode.PERMISSION_DENIED, "this client is not the primary")

    def _require_device(self, request: Any, context: Any) -> None:
        if request.device_id != self._device_id:
            context.abort(
                grpc.StatusCode.NOT_FOUND, f"this switch's device id is {self._device_id}"
            )

    def _loaded(self, request: Any, context: Any) -> Entities:
        self._require_device(request, context)
        if self._entities is None:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "no pipeline has been loaded")
        assert self._entities is not None
        return self._entities


def _election_id(message: Any) -> int:
    return int(message.election_id.high << 64 | message.election_id.low)
