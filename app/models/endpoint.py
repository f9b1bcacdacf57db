"""What OpenAI-compatible endpoints have in common: their URLs, and how they fail."""

import re
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import parse_qsl, urlsplit

_MAX_WAIT_SECONDS = 600
_CODE = re.compile(r"[\w.-]{1,60}")
_ROUTE = re.compile(r"/(chat/completions|responses|embeddings)$")


def error_code(body: object) -> str:
    """The provider's short code. Its message is left out, since it may quote the text or the key."""
    if isinstance(body, list) and body:  # Gemini wraps the error in an array.
        body = body[0]
    if isinstance(body, dict) and isinstance(error := body.get("error", body), dict):
        for key in ("code", "type", "status"):
            if error.get(key) is not None and _CODE.fullmatch(code := str(error[key])):
                return code
    return ""


def retry_after(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "")):
            return min(float(value) * unit, _MAX_WAIT_SECONDS)
    return 0


def split_base_url(url: str) -> tuple[str, dict[str, str]]:
    """The URL to add a route to, and the query for every request, such as Azure's `api-version`.

    People also give the URL of a route where its base is wanted.
    """
    base, _, query = url.partition("?")
    return _ROUTE.sub("", base.rstrip("/")), dict(parse_qsl(query))


def is_local(url: str) -> bool:
    """Whether a URL is on this machine, where the environment's proxy must not carry the text away."""
    return is_loopback(urlsplit(url).hostname or "")


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
