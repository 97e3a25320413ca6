"""The console's HTTP server."""

import asyncio
import json
import os
import signal
import socket
import time
from collections.abc import Collection
from contextlib import suppress

from aiohttp import web

from mrc_fabric import InputError, MrcError
from mrc_lab.console import metrics, panels
from mrc_lab.console.actions import ACTIONS
from mrc_lab.console.background import in_background
from mrc_lab.console.guard import LOOPBACK_NAMES, guard
from mrc_lab.console.monitor import Monitor
from mrc_lab.realtime.folder import LabFolder

_SLOW_SECONDS = 10  # Without news for so long, the page says that what it shows is old.
_NICENESS = 10  # Where cores are short, the lab needs them more.
_LARGEST_REQUEST = 2**14


def listen(port: int, address: str = "127.0.0.1") -> socket.socket:
    try:
        return socket.create_server((address, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {port}: {reason}; choose another --port") from None


def address_of(listener: socket.socket, token: str) -> str:
    """The token is in the fragment, which a browser never sends, so no log or referrer holds it."""
    return f"http://127.0.0.1:{listener.getsockname()[1]}/#token={token}"


def serve(
    folder: LabFolder, listener: socket.socket, token: str, names: Collection[str] = LOOPBACK_NAMES
) -> None:
    """Until SIGINT or SIGTERM."""

    async def run() -> None:
        server, stopping = _Server(folder), asyncio.Event()
        app = web.Application(middlewares=[guard(token, names)], client_max_size=_LARGEST_REQUEST)
        app.add_routes(server.routes())
        for stop in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop, stopping.set)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await stopping.wait()
        await runner.cleanup()

    os.nice(_NICENESS)
    asyncio.run(run())


class _Server:
    def __init__(self, folder: LabFolder) -> None:
        self._folder = folder
        self._frame = panels.frame(folder.path.name)
        self._edition = time.time_ns()  # Unlike any of an earlier console's that a page may hold.
        self._news_at = time.monotonic()
        self._fresh = asyncio.Event()
        self._rendered: bytes | None = None
        self._acting, self._scraping = asyncio.Lock(), asyncio.Lock()
        self._loop = asyncio.get_running_loop()
        self._monitor = Monitor(folder)
        self._monitor.start(self._on_news)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._page),
            web.get("/news", self._news),
            web.get("/metrics", self._metrics),
            web.post("/actions/{action}", self._act),
        ]

    def _on_news(self) -> None:
        with suppress(RuntimeError):  # The loop has closed, and the process is ending.
            self._loop.call_soon_threadsafe(self._publish)

    def _publish(self) -> None:
        self._edition, self._rendered, self._news_at = self._edition + 1, None, time.monotonic()
        self._fresh.set()
        self._fresh = asyncio.Event()

    async def _page(self, request: web.Request) -> web.Response:
        return web.Response(text=self._frame, content_type="text/html")

    async def _news(self, request: web.Request) -> web.Response:
        """Answers when there is something newer than the edition that the page has."""
        self._monitor.look()
        if request.query.get("after") == str(self._edition):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._fresh.wait(), _SLOW_SECONDS)
        edition, news = {"edition": str(self._edition)}, self._monitor.news
        if time.monotonic() - self._news_at >= _SLOW_SECONDS:
            news = "The lab is not answering. This page will carry on when it does."
        if isinstance(news, str):
            return web.json_response(edition | {"problem": news})
        if self._rendered is None:  # Once, however many pages are open.
            self._rendered = json.dumps(edition | {"panels": panels.render(news)}).encode()
        return web.Response(body=self._rendered, content_type="application/json")

    async def _metrics(self, request: web.Request) -> web.Response:
        async with self._scraping:
            text = await asyncio.wrap_future(in_background(lambda: metrics.scrape(self._folder)))
        return web.Response(body=text, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _act(self, request: web.Request) -> web.Response:
        if (action := ACTIONS.get(request.match_info["action"])) is None:
            raise web.HTTPNotFound(text=f"no such action; there are {', '.join(ACTIONS)}")
        try:
            values = json.loads(await request.read() or "{}")
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, dict):
            raise web.HTTPBadRequest(text="expected a JSON object")
        try:
            async with self._acting:
                acting = in_background(lambda: action(self._monitor.watch(), values))
                outcome = await asyncio.wrap_future(acting)
        except InputError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except (MrcError, OSError) as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        self._monitor.hurry()
        return web.Response(text=outcome)
