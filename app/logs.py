"""The process's own log. It never holds message text."""

import logging

from app.settings import Settings


def configure_logging(settings: Settings) -> None:
    # Only Quoth's own loggers follow the setting: libraries log request bodies when debugging.
    logging.basicConfig(format="%(levelname)s: %(message)s")
    logging.getLogger("app").setLevel(settings.log_level.upper())
