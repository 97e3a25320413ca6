"""The embedded switch as a process: interfaces, P4Runtime, and BMv2's Thrift calls for queues."""

import math
import selectors
import threading
import time
from random import Random
from typing import NoReturn

from thriftpy2.protocol import TBinaryProtocolFactory
from thriftpy2.server import TThreadedServer
from thriftpy2.thrift import TMultiplexedProcessor, TProcessor
from thriftpy2.transport import TBufferedTransportFactory, TServerSocket

from mrc_bmv2.embedded.datapath import Datapath
from mrc_bmv2.embedded.p4runtime_server import P4RuntimeService
from mrc_bmv2.embedded.program import Program
from mrc_bmv2.embedded.scheduler import RateScheduler
from mrc_bmv2.launch import PRIORITY_QUEUES, SwitchOptions
from mrc_bmv2.queue_setup import SERVICE, SERVICE_NAME
from mrc_fabric import InputError
from mrc_fabric.interfaces import Interface


class EmbeddedSwitch:
    def __init__(self, options: SwitchOptions) -> None:
        self._ports = {port: Interface(name) for port, name in options.interfaces.items()}
        self._scheduler = RateScheduler(PRIORITY_QUEUES)
        self._datapath: Datapath | None = None
        self._serve_thrift(options.thrift_port)
        service = P4RuntimeService(options.device_id, self._load, self._use)
        self._server = service.start(options.grpc_address)

    def run(self) -> NoReturn:
        selector = selectors.DefaultSelector()
        for port, interface in self._ports.items():
            selector.register(interface, selectors.EVENT_READ, port)
        scheduler, clock, started = self._scheduler, time.monotonic, time.monotonic()
        while True:
            wait = scheduler.next_departure - (clock() - started)
            for key, _ in selector.select(None if wait == math.inf else max(wait, 0)):
                for frame in self._ports[key.data].receive():
                    if datapath := self._datapath:
                        now = clock() - started
                        scheduler.enqueue(datapath, datapath.ingress(frame, key.data, now), now)
                        scheduler.send_due(now, self._send)
            scheduler.send_due(clock() - started, self._send)

    def _send(self, port: int, frame: bytes) -> None:
        if interface := self._ports.get(port):
            interface.send(frame)

    def _load(self, device_config: bytes) -> Datapath:
        return Datapath(Program(device_config), Random())

    def _use(self, datapath: Datapath) -> None:
        self._datapath = datapath

    def _serve_thrift(self, port: int) -> None:
        processor = TMultiplexedProcessor()
        processor.register_processor(SERVICE_NAME, TProcessor(SERVICE, self._scheduler))
        listener = TServerSocket("127.0.0.1", port, client_timeout=None)
        server = TThreadedServer(
            processor, listener, TBufferedTransportFactory(), TBinaryProtocolFactory(), daemon=True
        )
        try:
            listener.listen()
        except OSError as error:
            raise InputError(f"cannot listen for Thrift on port {port}: {error.strerror}") from None

        def accept() -> None:
            while True:
                threading.Thread(
                    target=server.handle, args=(listener.accept(),), daemon=True
                ).start()

        threading.Thread(target=accept, daemon=True).start()
