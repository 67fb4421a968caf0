"""Who may use the service: the token, and what keeps other sites' pages in the user's browser out."""

import hashlib
import hmac
import ipaddress
import re
from dataclasses import dataclass, field

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from knowtrace.errors import InputError

DOCS_FILES = "/docs-files"
# These tell nothing about any learner.
_PUBLIC = re.compile(rf"/(health|docs|openapi\.json|{DOCS_FILES[1:]}/[\w.-]+|)")
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
]


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()
    """Web pages that may call the service, as `https://tutor.example.org`."""

    def __post_init__(self) -> None:
        if self.token is not None and not re.fullmatch("[!-~]+", self.token):
            raise InputError(
                "The token must be letters, digits and ASCII signs, with no spaces, and not empty."
            )
        object.__setattr__(self, "origins", tuple(map(_origin, self.origins)))

    def check_address(self, host: str) -> None:
        """Refuse to listen where others could connect, unless they would need a token."""
        if self.token is None and not is_loopback(host):
            raise InputError(
                f"Listening on {host or 'every address'} would let others read and change learners' answers. "
                "Set a long random token in KNOWTRACE_TOKEN, or leave --host out."
            )


def _origin(text: str) -> str:
    """As a browser would spell it."""
    found = re.fullmatch(
        r"([a-z][a-z0-9+.-]*://(?:[a-z0-9_.-]+|\[[0-9a-f:]+\]))(:\d+)?/?", text.strip().lower()
    )
    if not found:
        raise InputError(
            f"{text!r} is not an origin. Name each in full and with no path, as https://tutor.example.org."
        )
    usual = {"http": ":80", "https": ":443"}.get(found[1].partition(":")[0])
    return found[1] if found[2] in (None, usual) else found[1] + found[2]


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """Turns a request away before any of its body is read."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._origins = app, {origin.encode() for origin in access.origins}
        self._digest = access.token and hashlib.sha256(access.token.encode()).digest()
        self._good_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_marked)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        # A page whose own name was pointed at this machine still sends that name. It never has the token.
        if not self._digest and not self._is_local(host):
            return _refused(403, "Without a token, the Host header must be localhost or a loopback address.")
        if (
            origin is not None
            and origin not in self._origins
            and origin not in (b"http://" + host, b"https://" + host)
        ):
            return _refused(403, "The Origin of this page is not allowed. Name it with --allow-origin.")
        if scope["method"] == "GET" and _PUBLIC.fullmatch(scope["path"]):
            return None
        if origin is None and headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            return _refused(403, "Another site's page may not embed or link to this.")
        if self._digest:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            # Digests are equally long, so not even the token's length shows in the time taken.
            matches = hmac.compare_digest(hashlib.sha256(token.strip()).digest(), self._digest)
            if not matches or scheme.lower() != b"bearer":
                return _refused(401, "Send the token in a header, as Authorization: Bearer TOKEN.")
        return None

    def _is_local(self, host: bytes) -> bool:
        if host != self._good_host:
            found = re.fullmatch(r"(?:\[(.+)\]|([^:]+))(?::\d+)?", host.decode("latin-1"))
            if not found or not is_loopback(found[1] or found[2]):
                return False
            self._good_host = host
        return True


def _refused(status: int, why: str) -> JSONResponse:
    return JSONResponse({"detail": why}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)
