"""`quoth backup`, `restore` and `db`. They work on the database itself, with no service on it."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from app.cli.common import AsJson, open_output, progress, say, show

if TYPE_CHECKING:
    from app.db.address import Address
    from app.db.backup import BackupSummary
    from app.db.citus import Distribution

Result = TypeVar("Result")

commands = typer.Typer()
db_commands = typer.Typer(no_args_is_help=True, help="Grow the database past one machine.")
commands.add_typer(db_commands, name="db")


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write, or - for standard output.")], as_json: AsJson = False
) -> None:
    """Write every user, key and vector to one file. Servers can go on meanwhile."""
    from app.db.backup import back_up

    with open_output(file) as output, progress("Backing up"):
        summary = _with_database(lambda address: back_up(address, output))
    show(summary, as_json and str(file) != "-", lambda _: say(f"Backed up {_counts(summary)}.", err=True))


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file from `quoth backup`, or - for standard input.")],
    replace: Annotated[bool, typer.Option("--replace", help="Destroy what the database holds now.")] = False,
    as_json: AsJson = False,
) -> None:
    """Load a backup into an empty database, and migrate it. Stop the servers first."""
    from app.db.backup import restore

    opened = nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb")
    with opened as source, progress("Restoring"):
        summary = _with_database(lambda address: restore(address, source, replace))
    show(summary, as_json, lambda _: say(f"Restored {_counts(summary)}."))


@db_commands.command()
def distribute(
    shards: Annotated[int | None, typer.Option(min=1, max=64_000, show_default="citus.shard_count")] = None,
    as_json: AsJson = False,
) -> None:
    """Spread the per-user tables over a Citus cluster, by user. Requests wait while the rows are copied."""
    from app.db.migrate import distribute_tables

    with progress("Distributing"):
        distribution = _with_database(lambda address: distribute_tables(address, shards))
    show(distribution, as_json, _print_distribution)


def _with_database(work: Callable[[Address], Awaitable[Result]]) -> Result:
    from app.cli.running import run_until_stopped
    from app.db.locate import locate_database
    from app.errors import load_settings

    settings = load_settings()

    async def run() -> Result:
        async with locate_database(settings) as address:
            return await work(address)

    return run_until_stopped(settings, run())


def _counts(summary: BackupSummary) -> str:
    counts = (
        f"{summary.rows.get(name, 0)} {name.removeprefix('api_')}"
        for name in ("users", "messages", "notes", "api_keys")
    )
    return f"{', '.join(counts)} (schema {summary.revision})"


def _print_distribution(distribution: Distribution) -> None:
    say(
        f"{len(distribution.tables)} tables lie in {distribution.shards} shards on {distribution.nodes} nodes. "
        f"{len(distribution.newly_distributed)} of them were distributed now."
    )
