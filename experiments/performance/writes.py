"""Ingest, what an import does to other users, and what an erasure does to its own."""

import asyncio
import io
import json
import statistics
from datetime import UTC, datetime

from app.db.catalog import stored_tables
from experiments.performance.bench import Bench, milliseconds, p95, report
from experiments.performance.users import BATCH, batches, history, sized_user

_INGESTED = 10_000
_IMPORTED = 40_000


async def measure_ingest(bench: Bench) -> None:
    """Run it on a server with no worker. Each batch is followed by a COPY of the very rows that it made."""
    size, connection = min(_INGESTED, max(bench.sizes)), bench.floors.connection
    columns = {table.name: ", ".join(table.columns[1:]) for table in await stored_tables(connection)}
    for user in ("posted", "copied"):
        await bench.erase(user)
    await connection.execute("INSERT INTO quoth.users (user_id, epoch) VALUES ('copied', gen_random_uuid())")
    posted, copied = [], []
    for at, items in enumerate(batches(bench.corpus, size)):
        body = json.dumps({"items": items})
        posted.append(await bench.timed("POST", "/v1/users/posted/messages:batch", content=body))
        rows = {table: io.BytesIO() for table in ("messages", "terms")}
        for table, file in rows.items():
            sql = f"SELECT 'copied'::text, {columns[table]} FROM quoth.{table} WHERE user_id = 'posted' AND seq > $1"
            await connection.copy_from_query(sql, at * BATCH, output=file, format="binary")
        copied.append(await milliseconds(_copy(bench, rows)))
    print(f"Ingest: {1000 * size / sum(posted):.0f} messages a second")
    report(f"a batch of {BATCH} / COPY", statistics.mean(posted), statistics.mean(copied))
    for user in ("posted", "copied"):
        await bench.erase(user)


async def _copy(bench: Bench, rows: dict[str, io.BytesIO]) -> None:
    async with (connection := bench.floors.connection).transaction():
        for table, file in rows.items():
            file.seek(0)
            await connection.copy_to_table(table, schema_name="quoth", source=file, format="binary")


async def measure_import(bench: Bench) -> None:
    size = min(_IMPORTED, 2 * max(bench.sizes))
    file = "\n".join(map(json.dumps, history(bench.corpus, size))).encode()
    user, questions = sized_user(bench.sizes[0]), bench.new_questions
    await bench.erase("importer")
    idle = [await bench.ranked(user, next(questions)) for _ in range(4 * len(bench.questions))]
    importing = asyncio.create_task(bench.timed("POST", "/v1/users/importer/import", content=file))
    busy: list[float] = []
    while not importing.done() or len(busy) < 2:
        busy.append(await bench.ranked(user, next(questions)))
    print(f"During another user's import, of {1000 * size / await importing:.0f} messages a second")
    report(f"p95 of {len(busy)} ranked searches / idle", p95(busy), p95(idle))
    await bench.erase("importer")


async def measure_erasure(bench: Bench) -> None:
    """It erases all the messages of the largest user, who is built again before the next measurement."""
    size = max(bench.sizes)
    path, line = f"/v1/users/{sized_user(size)}/messages", {"items": [{"role": "user", "content": "Still here."}]}
    until = datetime.now(UTC).isoformat()
    erasing = asyncio.create_task(bench.timed("DELETE", path, params={"until": until}))
    writes: list[float] = []
    while not erasing.done():
        writes.append(await bench.timed("POST", f"{path}:batch", json=line))
    print(f"Erasing {size} messages took {await erasing / 1000:.0f} s")
    print(f"  The user's {len(writes)} writes meanwhile: p95 {p95(writes):.0f} ms, slowest {max(writes):.0f} ms")
    await bench.erase(sized_user(size))
