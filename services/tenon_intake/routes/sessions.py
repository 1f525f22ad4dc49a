"""Session cookies for the dashboard, since a browser cannot send a header when it loads a script.

The cookie is signed with the bearer token, so any replica can verify it, and changing the token
ends every session.
"""

import hmac
from hashlib import sha256

from aiohttp import web

SESSION_SECONDS = 12 * 3600


def begin_session(request: web.Request, response: web.Response, token: str, now: float) -> None:
    response.set_cookie(
        _cookie_name(request),
        _signed(str(int(now) + SESSION_SECONDS), token),
        max_age=SESSION_SECONDS,
        httponly=True,
        samesite="Lax",
        # Behind a proxy that terminates TLS, only the browser knows that it speaks HTTPS.
        secure=request.headers.get("Origin", "").startswith("https:"),
    )


def end_session(request: web.Request, response: web.Response) -> None:
    response.del_cookie(_cookie_name(request))


def has_session(request: web.Request, token: str, now: float) -> bool:
    cookie = request.cookies.get(_cookie_name(request), "")
    ends = cookie.partition(".")[0]
    is_genuine = cookie.isascii() and hmac.compare_digest(cookie, _signed(ends, token))
    return is_genuine and now < int(ends)


def _signed(ends: str, token: str) -> str:
    key = token.encode(errors="surrogateescape")
    return f"{ends}.{hmac.new(key, f'session until {ends}'.encode(), sha256).hexdigest()}"


def _cookie_name(request: web.Request) -> str:
    """Names the cookie by port, because the ports of one host share cookies but may be different
    Tenons.
    """
    port = request.host.rpartition(":")[2]
    return f"tenon-session-{port}" if port.isascii() and port.isdigit() else "tenon-session"
