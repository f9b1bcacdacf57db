"""The PostgreSQL programs, kept in a cache that all data folders share."""

import logging
import shutil
from pathlib import Path

from app.db.processes import ChildFailed, locked, run_module
from app.errors import SetupError

logger = logging.getLogger(__name__)

MAJOR = "18"


async def ensure_programs(cache_dir: Path) -> Path:
    """Return the folder that holds `postgres` and `initdb`, downloading them the first time."""
    prefix = cache_dir / f"postgresql-{MAJOR}"
    # The programs have their own path built in, so they cannot be made elsewhere and moved here.
    marker = prefix / ".complete"
    if not marker.exists():
        async with locked(cache_dir / "postgresql.lock"):
            if not marker.exists():
                await _download(prefix)
                marker.touch()
    return prefix / "bin"


async def _download(prefix: Path) -> None:
    logger.info("Installing PostgreSQL %s and pgvector into %s (first start only)", MAJOR, prefix)
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.mkdir()
    prefix.chmod(0o755)
    try:
        await run_module("app.db.embedded.download", prefix, MAJOR)
    except ChildFailed as error:
        raise SetupError(
            f"PostgreSQL could not be downloaded ({error}). Check the network, or set DATABASE_URL."
        ) from None
