"""Gathers a digest's samples into lists for the controller, and holds back repeats."""

import itertools
import threading
import time
from collections.abc import Callable
from typing import Any

from p4.v1 import p4runtime_pb2

from mrc_bmv2.embedded.table_messages import invalid
from mrc_bmv2.embedded.tables import StatusError
from mrc_bmv2.embedded.wire import Fields, shortest

_Update = p4runtime_pb2.Update
_LONGEST_LIST = 1024  # BMv2 takes this for a max_list_size of 0.

Sample = tuple[int, ...]


class Digest:
    """`learn` runs on the forwarding thread, and the other methods on P4Runtime's."""

    def __init__(
        self,
        info: Any,
        type_info: Any,
        notify: Callable[[Fields], None],
        clock: Callable[[], float],
    ) -> None:
        self._info = info
        self._container = _container_of(info, type_info)
        self._notify = notify
        self._clock = clock
        self._lock = threading.Lock()
        self._entry: Any = None
        self._list_ids = itertools.count(1)
        self._pending: list[Sample] = []
        self._pending_since = 0.0
        self._unacknowledged: dict[int, tuple[float, list[Sample]]] = {}
        self._held_back: set[Sample] = set()

    def read(self) -> list[bytes]:
        return [self._entry.SerializeToString()] if self._entry else []

    def write(self, entry: Any, kind: int) -> None:
        name, config = self._info.preamble.name, entry.config
        if kind == _Update.INSERT and self._entry:
            raise StatusError("ALREADY_EXISTS", f"the digest {name} is configured already")
        if kind != _Update.INSERT and not self._entry:
            raise StatusError("NOT_FOUND", f"the digest {name} is not configured")
        if min(config.max_timeout_ns, config.max_list_size, config.ack_timeout_ns) < 0:
            raise invalid("a digest's size and timeouts cannot be negative")
        with self._lock:
            self._entry = entry
            if kind == _Update.DELETE:
                self._entry, self._pending = None, []
                self._unacknowledged.clear()
                self._held_back.clear()

    def learn(self, sample: Sample) -> None:
        with self._lock:
            if not self._entry or sample in self._held_back:
                return
            config = self._entry.config
            if not self._pending:
                self._pending_since = self._clock()
            self._pending.append(sample)
            self._held_back.add(sample)
            is_full = len(self._pending) >= (config.max_list_size or _LONGEST_LIST)
            if is_full or not config.max_timeout_ns:
                self._send()

    def acknowledge(self, list_id: int) -> None:
        with self._lock:
            self._forget(list_id)

    def expire(self) -> None:
        """Sends a list that has waited long enough, and forgets those never acknowledged."""
        with self._lock:
            if not self._entry:
                return
            config, now = self._entry.config, self._clock()
            if self._pending and now - self._pending_since >= config.max_timeout_ns / 1e9:
                self._send()
            sent_by = now - config.ack_timeout_ns / 1e9
            lists = self._unacknowledged.items()
            for list_id, _ in list(itertools.takewhile(lambda i: i[1][0] <= sent_by, lists)):
                self._forget(list_id)

    def _send(self) -> None:
        samples, self._pending, list_id = self._pending, [], next(self._list_ids)
        self._unacknowledged[list_id] = self._clock(), samples
        if not self._entry.config.ack_timeout_ns:
            self._forget(list_id)
        message = {
            "digest_id": self._info.preamble.id,
            "list_id": list_id,
            "data": [self._data(sample) for sample in samples],
            "timestamp": time.time_ns(),
        }
        self._notify({"digest": message})

    def _forget(self, list_id: int) -> None:
        _, samples = self._unacknowledged.pop(list_id, (0, []))
        self._held_back.difference_update(samples)

    def _data(self, sample: Sample) -> Fields:
        members = [{"bitstring": shortest(value)} for value in sample]
        return {self._container: {"members": members}} if self._container else members[0]


def _container_of(info: Any, type_info: Any) -> str | None:
    """Returns "struct" or "tuple", or None for a digest that is one number."""
    kind: str | None = info.type_spec.WhichOneof("type_spec")
    if kind == "struct":
        members = [one.type_spec for one in type_info.structs[info.type_spec.struct.name].members]
    elif kind == "tuple":
        members = info.type_spec.tuple.members
    else:
        kind, members = None, [info.type_spec]
    if not all(member.bitstring.HasField("bit") for member in members):
        reason = f"as in BMv2, the digest {info.preamble.name} can hold only fields of type bit<W>"
        raise StatusError("UNIMPLEMENTED", reason)
    return kind
