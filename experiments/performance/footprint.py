"""Time to start, memory, and bytes on disk."""

import asyncio
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from app.settings import MIB
from experiments.driver import own_service
from experiments.performance.bench import Bench

_STARTS = 3


async def measure_storage(bench: Bench) -> None:
    """Erased rows leave room that is counted here too, so measure it on a fresh build."""
    messages = await bench.core.db.fetchval("SELECT count(*) FROM quoth.messages")
    text = await bench.core.db.fetchval("SELECT avg(octet_length(content))::float8 FROM quoth.messages")
    print(f"Bytes a message, of {messages} with {text:.0f} bytes of text each")
    for table in ("messages", "terms", "vectors", "sentences", "segments"):
        sql = "SELECT pg_table_size($1::text::regclass), pg_indexes_size($1::text::regclass)"
        [(rows, indexes)] = await bench.core.db.fetch(sql, f"quoth.{table}")
        print(f"  {table:10}{rows / messages:7.0f} in rows{indexes / messages:7.0f} in indexes")


async def measure_starts() -> None:
    """The first start converts the model again, and downloads it unless Hugging Face's cache has it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o711)  # For the account that runs PostgreSQL under root.
        variables = {"QUOTH_DATA_DIR": f"{folder}/data", "QUOTH_CACHE_DIR": f"{folder}/cache"}
        first = asyncio.create_task(asyncio.to_thread(_start, variables))
        peak = 0
        while not first.done():
            peak = max(peak, _largest_child())
            await asyncio.sleep(0.05)
        print(f"First start: {first.result()[0]:.1f} s, and its largest process peaked at {peak // MIB} MiB")
        seconds, memory = zip(*(_start(variables) for _ in range(_STARTS)), strict=True)
        print(f"Warm start: {statistics.median(seconds):.1f} s, and then {max(memory) // MIB} MiB resident")
        for part in ("models", "postgresql-*"):
            files = (
                file for file in Path(folder, "cache").glob(f"{part}/**/*") if file.is_file() and not file.is_symlink()
            )
            print(f"  {part} in the cache: {sum(file.stat().st_size for file in files) // MIB} MiB")


def _start(variables: dict[str, str]) -> tuple[float, int]:
    """From the command to the first answer, with the model loaded."""
    began = time.perf_counter()
    with httpx.Client(trust_env=False) as http, own_service(variables) as (url, server):
        if warnings := http.get(f"{url}/readyz").json()["warnings"]:
            raise SystemExit(warnings[0])
        return time.perf_counter() - began, server.memory_info().rss


def _largest_child() -> int:
    sizes = [0]
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            sizes.append(child.memory_info().rss)
    return max(sizes)
