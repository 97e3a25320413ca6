"""Puts naive.p4 under test. It uses only what mrc-lab offers to any user."""

import hashlib
from ipaddress import IPv6Network
from pathlib import Path

from mrc_bmv2 import Pipeline, set_queues
from mrc_controller import Entry, Schema, SwitchAddress, SwitchClient, apply
from ptf_tests import Adapter, Queue, Refused, Sid, Target, Trim, TrimCounters

PROGRAM = Path(__file__).parent / "compiled" / "naive.json"

QUEUE_DEPTH = 24  # Packets. The switch drops the next one without a word.
CUT_DEPTH = 6
SLOW_RATE = 200


class NaiveSwitch(Adapter):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.pipeline = Pipeline.beside(PROGRAM)
        address = SwitchAddress("naive", target.options["grpc"])
        self.client = SwitchClient(address, Schema(self.pipeline.p4info))
        self.forwarding: list[Entry] = []
        self.cutting: list[Entry] = []

    def describe(self) -> dict[str, str]:
        program = hashlib.sha256(self.pipeline.device_config).hexdigest()
        return {"engine": "naive.p4", "version": "1", "program_sha256": program}

    def reset(self) -> None:
        self.forwarding, self.cutting = [], []
        self.install()
        for port in self.target.ports:
            self.set_queue(port, rate=0, depth=4096)

    def add_sid(self, sid: Sid) -> None:
        match = {"sid": (int(sid.prefix.network_address), sid.prefix.prefixlen)}
        self.forwarding.append(Entry("my_sids", match, "shift"))
        self.install()

    def add_route(self, prefix: IPv6Network, port: int) -> None:
        match = {"prefix": (int(prefix.network_address), prefix.prefixlen)}
        self.forwarding.append(Entry("fib", match, "send", {"port": port}))
        self.install()

    def set_trimming(self, trim: Trim) -> None:
        if trim.size not in range(122, 9000) or trim.dscp not in range(64) or trim.queue:
            raise Refused("the size or DSCP is out of range, or a queue was named")
        params = {"depth": CUT_DEPTH, "size": trim.size, "mark": trim.dscp}
        dscps = self.target.dscp.trimmable, self.target.dscp.trimmable_retx
        self.cutting = [
            Entry("cutter", {"dscp": dscp}, "cut_above", params) for dscp in dscps if trim.enabled
        ]
        self.install()

    def congest(self, port: int, queue: Queue) -> None:
        """Every class shares the one queue."""
        self.set_queue(port, rate=SLOW_RATE, depth=QUEUE_DEPTH)

    def drain(self, port: int) -> None:
        self.set_queue(port, rate=0, depth=4096)

    def counters(self, port: int | None) -> TrimCounters:
        ports = self.target.ports if port is None else [port]
        cuts = sum(self.client.read_counters([("cuts", number) for number in ports]))
        return TrimCounters(trimmed=cuts, trimmed_sent=cuts, trimmed_dropped=0, dropped=0)

    def install(self) -> None:
        entries = self.forwarding + self.cutting
        apply(self.client, self.pipeline.device_config, entries, ["my_sids", "fib", "cutter"])

    def set_queue(self, port: int, *, rate: int, depth: int) -> None:
        set_queues("naive", int(self.target.options["thrift_port"]), [port], {0: rate}, depth)
