"""Running the studio: its socket, its web server and its searches."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from partwise import PartwiseError
from partwise._studio.guard import HOST, Guard
from partwise._studio.routes import application
from partwise._studio.studio import Studio


def listening(port: int) -> socket.socket:
    """On this machine alone. With 0, on any free port."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise PartwiseError(
            f"cannot listen on port {port}: {cause}; give another --port"
        ) from error
    # Without this, a small answer may wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server:
    def __init__(self, studio: Studio, listener: socket.socket) -> None:
        self.studio, self._listener = studio, listener
        self.guard = Guard(application(studio), listener.getsockname()[1])
        config = uvicorn.Config(
            self.guard,
            interface="asgi3",
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
        )
        self._server = _Uvicorn(config)

    def run(self) -> None:
        """Until `stop`, or until a signal's handler raises."""
        self.studio.searcher.start()
        self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True
        self.studio.project.announce()  # which ends the requests that wait for a change


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are left to the command."""
        yield
