"""Times the service over HTTP, and prints each figure beside a floor from the same run.

python -m experiments.performance FILE [--only PART ...] [--sizes 600 20000 200000] [--seconds 300]

FILE supplies real text and questions: LoCoMo, or labelled histories as JSON Lines. The users are built once, in an
embedded database of their own in the cache folder.
"""

import argparse
import asyncio
import hashlib
import os
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

from app.errors import load_settings
from app.models.tuning import tuning_digest
from app.service import Service, open_service
from experiments.histories import load
from experiments.performance import footprint, headlines, notes, proxy, reads, soak, writes
from experiments.performance.bench import SIZES, Bench, started
from experiments.performance.floors import Floors
from experiments.performance.users import Builder

_PARTS = ("storage", "headlines", "reads", "proxy", "ingest", "import", "plans", "notes", "soak", "erasure", "starts")


@asynccontextmanager
async def _bench(
    core: Service, options: argparse.Namespace, run_worker: bool, upstream: str | None
) -> AsyncIterator[Bench]:
    histories = load(options.file)
    corpus = [message for history in histories for message in history.messages]
    questions = list(dict.fromkeys(case.question for history in histories for case in history.answerable))
    random.Random(0).shuffle(questions)
    await Builder(core, corpus).build(options.sizes, options.others)
    variables = {"QUOTH_DATA_DIR": str(core.settings.data_dir), "QUOTH_RUN_WORKER": str(run_worker)}
    variables |= {"QUOTH_PROXY": "true", "QUOTH_PROXY_BASE_URL": upstream} if upstream else {}
    async with started(variables) as server, core.db.connection() as connection:
        yield Bench(
            http=server.http,
            process=server.process,
            core=core,
            floors=Floors(core, connection),
            corpus=corpus,
            questions=questions[: options.questions],
            all_questions=questions,
            new_questions=cycle(questions),
            sizes=options.sizes,
            others=options.others,
        )


async def measure(options: argparse.Namespace) -> None:
    async with proxy.scripted_upstream() as upstream:
        await _measure(options, upstream)


async def _measure(options: argparse.Namespace, upstream: str) -> None:
    parts = {
        "storage": footprint.measure_storage,
        "headlines": partial(headlines.measure_headlines, release=options.release),
        "reads": reads.measure_reads,
        "proxy": partial(proxy.measure_proxy, upstream=upstream),
        "ingest": writes.measure_ingest,
        "import": writes.measure_import,
        "plans": reads.measure_plans,
        "notes": partial(notes.measure_notes, count=options.notes),
        "soak": partial(soak.measure_soak, seconds=options.seconds),
        "erasure": writes.measure_erasure,
    }
    settings = load_settings()
    corpus_id = hashlib.sha256(options.file.read_bytes()).hexdigest()[:8]
    folder = options.data_dir or settings.cache_dir / f"performance-{corpus_id}-{tuning_digest()}"
    if settings.database_url:
        raise SystemExit("This writes hundreds of thousands of messages, so it needs DATABASE_URL to be unset.")
    for name in (part for part in parts if part in options.only):
        async with (
            open_service(settings.model_copy(update={"data_dir": folder}), background=False) as core,
            # A worker would set about embedding the users that these make for a moment.
            _bench(
                core,
                options,
                run_worker=name not in ("ingest", "erasure", "plans"),
                upstream=upstream if name == "proxy" else None,
            ) as bench,
        ):
            await parts[name](bench)  # type: ignore[operator]
    if "starts" in options.only:
        await footprint.measure_starts()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--sizes", nargs="+", type=int, default=list(SIZES))
    parser.add_argument("--others", type=int, default=1000, help="how many small users there are beside them")
    parser.add_argument("--data-dir", type=Path, help="where the users are kept")
    parser.add_argument("--release", default=headlines.FIRST_RELEASE, help="the commit to compare with")
    parser.add_argument("--questions", type=int, default=40)
    parser.add_argument("--notes", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=300, help="how long the 64 clients go on")
    options = parser.parse_args()
    load(options.file)  # Refuses a bad file before anything starts.
    os.environ["QUOTH_LLM_MODEL"] = "none"  # No run may spend a model's tokens.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each start would compile the package.
    asyncio.run(measure(options))


if __name__ == "__main__":
    main()
