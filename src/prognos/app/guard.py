"""Lets a request or a websocket through only if it comes from the app's own page."""

import secrets
from collections.abc import Mapping

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from prognos.app.folder import LARGEST_UPLOAD

_ROOM_FOR_THE_FORM = 100_000  # bytes around an uploaded file
# Vue compiles its templates in the page, which takes inline scripts and eval.
_HEADERS = {
    "content-security-policy": "default-src 'self' data:; connect-src 'self'; "
    "script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'; form-action 'none'; base-uri 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    """The token starts every path. A cookie would also be sent to other users' ports."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self.app, self._token = app, token.encode()
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    if name != "cache-control" or "/_nicegui/" not in scope["path"]:
                        headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif not (refusal := self._refusal(scope, Headers(scope=scope))):
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await PlainTextResponse(*refusal)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope, headers: Mapping[str, str]) -> tuple[str, int] | None:
        host, given = headers.get("host"), [*scope["path"].split("/"), ""][1]
        if host not in self._hosts or headers.get("origin", f"http://{host}") != f"http://{host}":
            return "prognos answers only its own page, on this machine.", 403
        if not secrets.compare_digest(given.encode(errors="replace"), self._token):
            return "Open the whole address that prognos app printed. It is new at each start.", 403
        if "transfer-encoding" in headers:
            return "An upload must state its size.", 411
        if int(headers.get("content-length", 0)) > LARGEST_UPLOAD + _ROOM_FOR_THE_FORM:
            return f"A file may have up to {LARGEST_UPLOAD // 1024**3} GB.", 413
        return None
