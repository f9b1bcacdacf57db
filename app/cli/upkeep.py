"""`quoth worker`, `reindex` and `doctor`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.common import AnyUser, AsJson, progress, say, show, with_core

if TYPE_CHECKING:
    from app.service import Service
    from app.upkeep import Diagnosis, Reindexed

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

    async def for_ever(core: Service) -> None:
        if metrics_port:
            _serve_metrics(core.settings.host, metrics_port)
        say("The Quoth worker is running.")
        await asyncio.gather(core.resume_jobs_when_able(), core.work())

    if not until_done:
        return with_core(for_ever, embedder=True, is_service=True)
    if errors := with_core(_finish_jobs, embedder=True):
        raise SystemExit(f"quoth: some jobs are failing. {errors[0]}")
    return say("No job is due.")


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
    wait = wait and set(only or upkeep.PARTS) != {"terms"}

    async def rebuild(core: Service) -> Reindexed:
        with progress("Reindexing"):
            done = await upkeep.reindex(core, user, only or upkeep.PARTS)
        done.warnings = await _finish_jobs(core) if wait else []
        done.jobs_left = (await core.queue.backlog(list(core.handlers))).due
        return done

    done = with_core(rebuild, embedder=wait)
    counts = {"messages": done.messages, "notes": done.notes}
    indexed = "".join(f" The terms of {count} {things} are new." for things, count in counts.items() if count)
    summary = (
        f"Reindexed {done.users} users: {', '.join(only or upkeep.PARTS)}.{indexed} {done.jobs_left} jobs are left."
    )
    show(done, as_json, lambda _: say(summary))
    raise typer.Exit(int(bool(done.warnings)))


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
    raise typer.Exit(int(not diagnosis.is_healthy))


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
        say(f"{check.status:8}{check.name}: {check.detail}" + (f"\n{'':8}{check.remedy}" if check.remedy else ""))
