"""Authentication of the admin and of operators, by bearer token or by a cookie that was issued for that token."""

import hashlib
import hmac
import re
import secrets
from urllib.parse import quote, urlsplit

from fastapi import HTTPException, Request, Response
from filelock import FileLock
from starlette.requests import HTTPConnection

from crosstalk.config import Settings
from crosstalk.errors import StoreError
from crosstalk.server.live.session import Actor
from crosstalk.store.expiring_sets import AdminSignIns

TOKEN_FILE = "admin-token"
_COOKIE_LIFETIME_S = 14 * 24 * 3600
_OPERATOR_TOKEN = re.compile(r"operator\.([0-9a-f]{16})\.[\w-]{32}", re.ASCII)
_ADMIN = Actor("admin", "Admin", is_admin=True)


def load_admin_token(settings: Settings) -> str:
    """Return `CROSSTALK_ADMIN_TOKEN`, or else a token that is generated once and saved in the data directory."""
    if (configured := settings.secrets.crosstalk_admin_token) and (token := configured.get_secret_value().strip()):
        return token
    path = settings.data / TOKEN_FILE
    try:
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Workers that start concurrently must get the same token.
        with FileLock(path.with_suffix(".lock"), mode=0o600):
            if not path.exists():
                path.touch(mode=0o600)
            if not (token := path.read_text(encoding="utf-8-sig").strip()):
                path.write_text((token := secrets.token_urlsafe(24)) + "\n", encoding="utf-8")
    except OSError as error:
        raise StoreError(f"cannot save the admin token in {path}: {error.strerror}") from None
    return token


def build_sign_in_link(base_url: str, token: str) -> str:
    """Return a sign-in URL. `token` is in the fragment, which browsers do not send, so it reaches no log."""
    return f"{base_url.rstrip('/')}/admin#token={quote(token, safe='')}"


def create_operator_token(operator_id: str) -> str:
    """Return a new token for the sign-in link of `operator_id`."""
    return f"operator.{operator_id}.{secrets.token_urlsafe(24)}"


def hash_token(token: str) -> str:
    """Return the digest that the store holds in place of an operator's `token`."""
    return hashlib.sha256(token.encode()).hexdigest()


async def authenticate_actor(request: HTTPConnection) -> Actor | None:
    """Return the admin or the operator whose token or cookie `request` has, or None.

    A cookie is accepted for a write or a WebSocket only from the same origin.
    """
    if credential := _get_bearer_token(request):
        if _is_equal_constant_time(credential, _get_token(request)):
            return _ADMIN
        if operator := await _find_operator(request, credential):
            return operator
    if (cookie := _get_cookie(request)) and (
        request.scope.get("method") in ("GET", "HEAD") or _is_same_origin(request)
    ):
        if _OPERATOR_TOKEN.fullmatch(cookie):
            return await _find_operator(request, cookie)
        if await _get_sign_ins(request).is_signed_in(_sign_cookie(request, cookie)):
            return _ADMIN
    return None


async def require_actor(request: Request) -> Actor:
    """Return the admin or operator who sent `request`, and set it as `request.state.actor`. Raises status 401."""
    if not (actor := await authenticate_actor(request)):
        raise HTTPException(401, "Sign in with the admin token.", {"WWW-Authenticate": "Bearer"})
    request.state.actor = actor
    return actor


async def require_admin(request: Request) -> None:
    """Raise status 401 unless `request` is authenticated, and status 403 if it is an operator's."""
    if not (await require_actor(request)).is_admin:
        raise build_forbidden_error()


def build_forbidden_error() -> HTTPException:
    """Return the error for an operator's request that only the admin may make."""
    return HTTPException(403, "An operator's link opens only the live sessions and the inbox.")


async def sign_in(request: Request, response: Response) -> None:
    """Set a cookie, which lets links work. An operator's is their token, and so ends when that is revoked.

    The admin's is random, and is valid only while the store lists it, under the same token.
    """
    if _is_equal_constant_time(cookie := _get_bearer_token(request), _get_token(request)):
        cookie = secrets.token_urlsafe(32)
        await _get_sign_ins(request).add_sign_in(_sign_cookie(request, cookie), _COOKIE_LIFETIME_S)
    elif not await _find_operator(request, cookie):
        raise HTTPException(401, "Sign in with the admin token.", {"WWW-Authenticate": "Bearer"})
    await _revoke_cookie(request)
    response.set_cookie(
        _get_cookie_name(_get_token(request)),
        cookie,
        max_age=_COOKIE_LIFETIME_S,
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="strict",
    )


async def sign_out(request: Request, response: Response) -> None:
    """Revoke the request's cookie in the store, and delete it in the browser."""
    await _revoke_cookie(request)
    response.delete_cookie(_get_cookie_name(_get_token(request)))


def _get_token(request: HTTPConnection) -> str:
    state = request.app.state
    if not hasattr(state, "admin_token"):
        state.admin_token = load_admin_token(state.runtime.settings)
    return str(state.admin_token)


def _compute_signature(token: str, text: str) -> str:
    return hmac.new(token.encode(), text.encode(), "sha256").hexdigest()


def _get_cookie_name(token: str) -> str:
    """Return a cookie name derived from `token`, because servers on different ports of a host share cookies."""
    return f"crosstalk_admin_{_compute_signature(token, 'name')[:4]}"


def _get_cookie(request: HTTPConnection) -> str | None:
    return request.cookies.get(_get_cookie_name(_get_token(request)))


def _get_sign_ins(request: HTTPConnection) -> AdminSignIns:
    return AdminSignIns(request.app.state.runtime.store)


def _sign_cookie(request: HTTPConnection, cookie: str) -> str:
    """Return the signature that the store holds in place of `cookie`, which cannot be recovered from it."""
    return _compute_signature(_get_token(request), cookie)


def _get_bearer_token(request: HTTPConnection) -> str:
    scheme, _, credential = request.headers.get("authorization", "").partition(" ")
    return credential.strip() if scheme.lower() == "bearer" else ""


async def _find_operator(request: HTTPConnection, token: str) -> Actor | None:
    match = _OPERATOR_TOKEN.fullmatch(token)
    operator = await request.app.state.runtime.store.get_operator(match[1]) if match else None
    if operator and _is_equal_constant_time(hash_token(token), operator.token_hash):
        return Actor(operator.id, operator.name)
    return None


async def _revoke_cookie(request: HTTPConnection) -> None:
    if cookie := _get_cookie(request):
        await _get_sign_ins(request).revoke_sign_in(_sign_cookie(request, cookie))


def _is_same_origin(request: HTTPConnection) -> bool:
    """Return whether `request` is same-origin. SameSite alone would admit another port or subdomain."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    allowed_hosts = {
        request.headers.get("host"),
        urlsplit(request.app.state.runtime.settings.server.public_url or "").netloc,
    }
    origin = request.headers.get("origin", "").partition("://")[2]
    return bool(origin) and origin in allowed_hosts


def _is_equal_constant_time(credential: str, expected: str) -> bool:
    return hmac.compare_digest(credential.encode(), expected.encode())
