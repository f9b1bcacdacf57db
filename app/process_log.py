"""The process's own log, as text for people or as JSON for collectors. It never holds message text or a key."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from app.errors import describe_bug
from app.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
# Logs one line for each request. A record's `fields` attribute is merged into its JSON line.
requests = logging.getLogger("app.requests")

_SHORTEST_SECRET = 6  # Anything shorter would blot out ordinary words.


def configure_logging(settings: Settings, is_service: bool = True) -> None:
    """Send the log to standard error. By default a server or a worker writes JSON, unless that is a terminal."""
    log_format = settings.log_format
    as_json = log_format == "json" or (log_format == "auto" and is_service and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json, settings.secrets()))
    logging.basicConfig(handlers=[handler])
    # Only Quoth's own loggers follow the setting: libraries log request bodies when debugging.
    logging.getLogger("app").setLevel(settings.log_level.upper())
    requests.setLevel(logging.NOTSET if as_json or settings.log_level == "debug" else logging.WARNING)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, secrets: list[str]) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            message = f"{message.rstrip()}: {describe_bug(record.exc_info[1])}"
        if not self._as_json:
            return f"{record.levelname}: {self._without_secrets(message)}"
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._without_secrets(message),
        }
        if current := request_id.get():
            line["request_id"] = self._without_secrets(current)
        return json.dumps(line | getattr(record, "fields", {}))

    def _without_secrets(self, text: str) -> str:
        """Blot out keys and passwords. Quoth's own log lines hold none, but those of libraries may."""
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text
