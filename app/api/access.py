"""Who may call. With a key, whoever holds it. Without one, only programs on this machine."""

import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from app.errors import PermissionDenied, Unauthenticated
from app.inspector import ASSETS
from app.models.endpoint import is_loopback
from app.settings import Settings

DOCS_ASSETS = "/docs-assets"
_PUBLIC_PATHS = frozenset(["/", "/healthz", "/readyz", "/docs", "/openapi.json"])
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip", "true-client-ip")


def check_access(scope: Scope, headers: Headers, settings: Settings) -> None:
    if settings.api_key is None:
        if reason := _why_not_local(scope, headers):
            raise PermissionDenied(f"{reason}. With no QUOTH_API_KEY set, Quoth serves only this machine.")
    elif not _is_public(scope["path"].removeprefix(scope.get("root_path", ""))):
        scheme, _, key = headers.get("authorization", "").partition(" ")
        expected = settings.api_key.get_secret_value().strip().encode()
        if (
            scheme.lower() != "bearer"
            or not key.strip()
            or not hmac.compare_digest(key.strip().encode("latin-1"), expected)
        ):
            raise Unauthenticated("A valid API key is needed. Send it as `Authorization: Bearer <key>`.")


def _is_public(path: str) -> bool:
    return path in _PUBLIC_PATHS or path.startswith((f"{DOCS_ASSETS}/", f"{ASSETS}/"))


def _why_not_local(scope: Scope, headers: Headers) -> str | None:
    # A proxy on this machine makes every caller look local.
    if any(name.startswith(_PROXY_HEADERS) for name in headers):
        return "The request was forwarded by a proxy"
    if (client := scope.get("client")) and not is_loopback(client[0]):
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
