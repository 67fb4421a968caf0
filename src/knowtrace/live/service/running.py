"""Starting the service, in one process or several."""

import gc
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from knowtrace.errors import InputError
from knowtrace.live.service.access import Access
from knowtrace.live.service.app import create_app
from knowtrace.live.tracker import Tracker
from knowtrace.models.base import Model

LARGEST_HEADERS = 64 * 2**10


@dataclass(frozen=True)
class Service:
    """All that a worker needs to build the application, which calling it does."""

    load_model: Callable[[], Model]
    store: str = field(repr=False)
    items: Path | None
    prerequisites: Path | None
    threshold: float
    min_answers: int
    access: Access

    def tracker(self) -> Tracker:
        tracker = Tracker(
            self.load_model(),
            self.store,
            items=self.items,
            prerequisites=self.prerequisites,
            threshold=self.threshold,
            min_answers=self.min_answers,
        )
        tracker.warm_up()
        return tracker

    def __call__(self) -> FastAPI:
        app = create_app(self.tracker(), self.access)
        # The collector need not scan the imports again, nor run several times within each batch.
        gc.freeze()
        gc.set_threshold(100_000)
        sys.setswitchinterval(0.0005)  # The writer needs the interpreter briefly and often.
        return app


def run(service: Service, host: str, port: int, workers: int, announce: Callable[[str], None]) -> None:
    """Serve until a signal says to stop. `announce` gets the URL once connections are taken."""
    service.access.check_address(host)
    with _bound(host, port) as listener:
        if workers == 1:
            app: FastAPI | Service = service()
        else:
            service.tracker().close()  # What is wrong shows here once, and not in each worker.
            app = service
        # No access log, since paths hold learners' ids.
        config = uvicorn.Config(
            app,
            factory=workers > 1,
            workers=workers,
            access_log=False,
            log_level="warning",
            server_header=False,
            proxy_headers=False,
            ws="none",
            http="h11",  # httptools is quicker, but would buffer headers of any size, even without the token.
            h11_max_incomplete_event_size=LARGEST_HEADERS,
            timeout_graceful_shutdown=30,
        )
        listener.listen(config.backlog)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        if workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            Multiprocess(config, sockets=[listener]).run()


def _bound(host: str, port: int) -> socket.socket:
    # asyncio sends small replies at once only on a socket that names TCP as its protocol.
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP
    )
    try:
        if os.name == "posix":  # On Windows, this would let another program share the port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Give another --host or --port."
        ) from error
    listener.set_inheritable(True)
    return listener
