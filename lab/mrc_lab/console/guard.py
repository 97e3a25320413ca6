"""Who may look at the console, and who may act through it."""

import secrets
from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

LOOPBACK_NAMES = "127.0.0.1", "localhost", "[::1]"

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def new_token() -> str:
    return secrets.token_urlsafe(18)


def guard(token: str, names: Collection[str]) -> Middleware:
    """`names` are those by which the console may be called, on any port, as a tunnel may pick."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A site can point a name of its own at 127.0.0.1, and is then this page's origin.
        host = request.headers.get("Host", "").lower()
        if host not in names and host.rpartition(":")[0] not in names:
            raise web.HTTPForbidden(text=f"the console answers only as {', '.join(names)}")
        own = f"http://{host}"
        foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if request.headers.get("Origin", own) != own or (foreign and request.path != "/"):
            raise web.HTTPForbidden(text="another site's page may not use the console")
        if request.method not in ("GET", "HEAD"):
            offered = request.headers.get("Authorization", "").encode(errors="replace")
            if not secrets.compare_digest(offered, f"Bearer {token}".encode()):
                raise web.HTTPUnauthorized(
                    text="this needs the token: open the address that the console printed",
                    headers={"WWW-Authenticate": "Bearer"},
                )
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    return check
