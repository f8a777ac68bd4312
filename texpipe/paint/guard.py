"""Letting only the user in: by host, origin and token, and with a limit on what a request may hold."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 16_000_000
# Any port, since an SSH tunnel may have another. A name that merely resolves to this machine is refused.
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::(\d{1,5}))?", re.IGNORECASE)
_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    """The token comes in the address or as `Authorization: token ...`. From the address, it is kept in a cookie."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self.token.encode())

    def _refusal(self, request: Request, cookie: str) -> tuple[int, str] | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not _LOOPBACK.fullmatch(host):
            return 403, "This server answers only as localhost."
        if origin not in (None, f"http://{host}"):
            return 403, "Requests from other pages are refused."
        tokens = [
            request.query_params.get("token", ""),
            request.headers.get("authorization", "").removeprefix("token "),
        ]
        if origin or request.method in ("GET", "HEAD"):  # Browsers name the origin of every write.
            tokens.append(request.cookies.get(cookie, ""))
        if not any(map(self._is_token, tokens)):
            return 403, "Open the address that `texpipe paint` printed, with its token."
        if "transfer-encoding" in request.headers:
            return 411, "A request must state its length."
        if int(request.headers.get("content-length", 0)) > MOST_BYTES:
            return 413, f"A request may hold {MOST_BYTES // 10**6} MB."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        host = _LOOPBACK.fullmatch(request.headers.get("host", ""))
        cookie = f"texpipe-{host and host[1]}"  # Cookies know no ports.
        refusal = self._refusal(request, cookie)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if not refusal and self._is_token(request.query_params.get("token", "")):
                    headers.append("set-cookie", f"{cookie}={self.token}; HttpOnly; Path=/; SameSite=Lax")
            await send(message)

        await (PlainTextResponse(refusal[1], refusal[0]) if refusal else self.app)(scope, receive, send_guarded)
