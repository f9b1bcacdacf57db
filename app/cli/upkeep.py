"""`quoth worker`, `reindex` and `doctor`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.common import AnyUser, AsJson, progress, say, show, with_core

if TYPE_CHECKING:
    from app.service import Service
    from app.upkeep import Diagnosis, ReindexResult

commands = typer.Typer()


@commands.command()
def worker(
    until_done: Annotated[bool, typer.Option("--until-done", help="Stop when no job is due.")] = False,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve this process's counters on QUOTH_HOST, with no key.")
    ] = None,
) -> None:
    """Run background jobs without serving: embedding, observing and dreaming."""
    import asyncio

    async def work_for_ever(core: Service) -> None:
        if metrics_port:
            _serve_metrics(core.settings.host, metrics_port)
        say("The Quoth worker is running.")
        await asyncio.gather(core.resume_jobs_when_able(), core.work())

    if not until_done:
        with_core(work_for_ever, embedder=True, is_service=True)
    elif errors := with_core(_finish_jobs, embedder=True):
        raise SystemExit(f"quoth: some jobs are failing. {errors[0]}")
    else:
        say("No job is due.")


@commands.command()
def reindex(
    user: AnyUser = None,
    only: Annotated[
        list[str] | None, typer.Option(help="terms, vectors, profile, observations or notes. May be repeated.")
    ] = None,
    wait: Annotated[bool, typer.Option(help="Embed and observe here, or leave that to a server or worker.")] = True,
    as_json: AsJson = False,
) -> None:
    """Rebuild derived data from the record. Search goes on meanwhile."""
    from app import upkeep

    if unknown := set(only or []) - set(upkeep.PARTS):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(upkeep.PARTS)}", param_hint="--only")
    parts = only or upkeep.PARTS
    wait = wait and set(parts) != {"terms"}  # Terms are rebuilt at once, and leave no job to wait for.

    async def rebuild(core: Service) -> ReindexResult:
        with progress("Reindexing"):
            result = await upkeep.reindex(core, user, parts)
        result.warnings = await _finish_jobs(core) if wait else []
        result.jobs_left = (await core.queue.backlog(list(core.handlers))).due
        return result

    result = with_core(rebuild, embedder=wait)
    counts = {"messages": result.messages, "notes": result.notes}
    indexed = "".join(f" The terms of {count} {things} are new." for things, count in counts.items() if count)
    summary = f"Reindexed {result.users} users: {', '.join(parts)}.{indexed} {result.jobs_left} jobs are left."
    show(result, as_json, lambda _: say(summary))
    raise typer.Exit(1 if result.warnings else 0)


@commands.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the database, the models and the backlog. Exits with 1 if a check fails."""
    from app import upkeep
    from app.errors import QuothError

    try:
        diagnosis = with_core(upkeep.diagnose, embedder=True)
    except QuothError as error:
        cause, _, remedy = error.message.partition(". ")
        failed = upkeep.Check(name="settings and database", status="failed", detail=cause, remedy=remedy or None)
        diagnosis = upkeep.Diagnosis(checks=[failed])
    show(diagnosis, as_json, _print_checks)
    raise typer.Exit(0 if diagnosis.is_healthy else 1)


def _serve_metrics(host: str, port: int) -> None:
    from prometheus_client import start_http_server

    from app.metrics import REGISTRY

    start_http_server(port, host, REGISTRY)


async def _finish_jobs(core: Service) -> list[str]:
    from app.upkeep import work_until_done

    with progress("Working") as update:
        return await work_until_done(core, lambda due: update(description=f"Working: {due} jobs are due"))


def _print_checks(diagnosis: Diagnosis) -> None:
    for check in diagnosis.checks:
        say(f"{check.status:8}{check.name}: {check.detail}")
        if check.remedy:
            say(f"{'':8}{check.remedy}")
