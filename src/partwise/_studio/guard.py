"""Who may speak to the studio: only a page or a program that has this start's token.

The token is the first part of every path. A cookie would not do, since browsers send the cookies
of 127.0.0.1 to all of its ports.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """ASGI middleware.

    Attributes:
        address: Where the user gets in.
        ticket: An address that leads there once. A browser's command line can be read by the
            machine's other users, so it gets this.
    """

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app, self._token = app, secrets.token_urlsafe(24)
        self._ticket: str | None = secrets.token_urlsafe(24)
        # A browser leaves out HTTP's own port.
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}
        self.address = f"http://{HOST}:{port}/{self._token}/"
        self.ticket = f"http://{HOST}:{port}/{self._ticket}/"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        if answer := self._answer(scope):
            return await answer(scope, receive, sending)
        return await self._app({**scope, "root_path": f"/{self._token}"}, receive, sending)

    def _answer(self, scope: Scope) -> Response | None:
        """None for a request that may go on."""
        headers = Headers(scope=scope)
        # Another name may be a site's that has been pointed at this machine.
        if (host := headers.get("host")) not in self._hosts:
            return PlainTextResponse("The studio answers only at its own address.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("The studio answers only its own page.", 403)
        given, slash, _ = scope["path"][1:].partition("/")
        if self._ticket and _is_same(given, self._ticket):
            self._ticket = None
            return RedirectResponse(f"/{self._token}/")
        if not _is_same(given, self._token):
            return PlainTextResponse(
                "Open the whole address that 'partwise studio' printed. It changes at each start.",
                403,
            )
        return None if slash else RedirectResponse(f"/{self._token}/")


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
