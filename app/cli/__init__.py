"""The `quoth` command. Commands import the core only when they run, so that `--help` is instant."""

import gc
import io
import sys
from typing import Annotated

import typer

from app import __version__
from app.cli import database, keys, notes, queries, removal, skills, transfer, upkeep
from app.cli.common import User, plain

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for group in (transfer, queries, removal, upkeep, database):
    cli.add_typer(group.commands)
cli.add_typer(keys.commands, name="keys")
cli.add_typer(notes.commands, name="notes")
cli.add_typer(skills.commands, name="skills")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"quoth {__version__}")
        raise typer.Exit


@cli.callback()
def quoth(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Long-term memory for LLM agents that quotes what was said."""


@cli.command()
def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="The port.", show_default="PORT or 8001")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Load a small history and print a recall of it.")] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=64, help="How many processes serve.", show_default="QUOTH_WORKERS or 1")
    ] = None,
) -> None:
    """Start the database if it is the embedded one, migrate it, load the embedder, and serve."""
    gc.disable()  # Until the start is over: imports make many objects and no garbage.
    from app.cli.server import run_server

    run_server(host, port, demo, workers)


@cli.command()
def mcp(user: User) -> None:
    """Serve one user's memory to an MCP host, on standard input and output."""
    from app.cli.mcp import run_mcp

    run_mcp(user)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8" if "--json" in sys.argv else None, errors="backslashreplace")
    try:
        cli(prog_name="quoth")
    except OSError as error:
        sys.exit(f"quoth: {plain(error.filename or 'error')}: {error.strerror}")
    except Exception as error:
        from app.errors import QuothError

        if not isinstance(error, QuothError):
            raise
        sys.exit(f"quoth: {plain(error.message)}")
