"""Who is calling. With an admin key set, whoever holds a key. Without one, only programs on this machine."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from app.access.grant import OPERATOR, Grant
from app.access.keys import is_issued_key
from app.errors import PermissionDenied
from app.inspector import ASSETS
from app.models.endpoint import is_loopback
from app.service import Service

DOCS_ASSETS = "/docs-assets"
_PUBLIC_PATHS = frozenset(["/", "/healthz", "/readyz", "/docs", "/openapi.json"])
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip", "true-client-ip")
_ANYONE = Grant(scope="read", user_id="")  # For public paths. It is bound to an id that no user has.


async def identify(core: Service, scope: Scope, headers: Headers) -> Grant:
    """What the caller may do. Raises if the caller may not use this server at all."""
    is_open = core.settings.api_key is None
    if is_open and (reason := _why_not_local(scope, headers)):
        raise PermissionDenied(f"{reason}. With no QUOTH_API_KEY set, Quoth serves only this machine.")
    if _is_public(scope["path"].removeprefix(scope.get("root_path", ""))):
        return _ANYONE
    key = _bearer_key(headers)
    # An issued key is checked even on an open server, so that what was tried on a laptop holds in production.
    return OPERATOR if is_open and not is_issued_key(key) else await core.keys.authenticate(key)


def _bearer_key(headers: Headers) -> str:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    # The server has read the header's bytes as Latin-1.
    return key.encode("latin-1").strip().decode(errors="surrogateescape") if scheme.lower() == "bearer" else ""


def _is_public(path: str) -> bool:
    return path in _PUBLIC_PATHS or path.startswith((f"{DOCS_ASSETS}/", f"{ASSETS}/"))


def _why_not_local(scope: Scope, headers: Headers) -> str | None:
    # A proxy on this machine makes every caller look local.
    if any(name.startswith(_PROXY_HEADERS) for name in headers):
        return "The request was forwarded by a proxy"
    if client := scope.get("client"):
        address, _port = client
        if not is_loopback(address):
            return "The caller is on another machine"
    # A web page can reach loopback through its visitor's browser. Then Origin names the page, or,
    # if the page has pointed its own name at 127.0.0.1, Host does.
    host = headers.get("host", "localhost").lower()
    if not is_loopback(_hostname(host)):
        return "The Host header names another machine"
    if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
        return "The request comes from a page of another Origin"
    return None


def _hostname(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
