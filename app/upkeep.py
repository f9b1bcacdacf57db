"""What an operator does to a whole instance: check its health, rebuild what is derived, and wait for jobs."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from app.access.authorised import AuthorisedId
from app.errors import ErasedMeanwhile
from app.log.terms import rebuild_terms
from app.models.chat import ChatModel, ModelError, function_tool
from app.service import Service
from app.settings import MIB
from app.text import analysis

PARTS = ("terms", "vectors", "profile", "observations", "notes")

_PROBE_SECONDS = 30
_STALLED_SECONDS = 60
_LOW_DISK_BYTES = 1024 * MIB


class Check(BaseModel):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str | None = None


class Diagnosis(BaseModel):
    checks: list[Check]

    @property
    def is_healthy(self) -> bool:
        return all(check.status != "failed" for check in self.checks)


class ReindexResult(BaseModel):
    users: int = 0
    messages: int = 0
    notes: int = 0
    jobs_left: int = 0
    warnings: list[str] = []


async def diagnose(core: Service) -> Diagnosis:
    checks = [
        await _check_database(core),
        _check_embedder(core),
        await _check_chat_model(core.chat_model, core.settings.llm_model),
        await _check_backlog(core),
        await _check_index(core),
    ]
    if days := core.retention.days:
        checks.append(Check(name="retention", status="ok", detail=f"Messages older than {days:g} days are erased"))
    return Diagnosis(checks=checks)


async def reindex(core: Service, only_user: AuthorisedId | None, parts: Collection[str]) -> ReindexResult:
    """Rebuild these parts for one user, or for all. Vectors and observations are dropped, and left to their jobs."""
    result = ReindexResult()
    async for user_id in _users(core, only_user):
        result.users += 1
        with suppress(ErasedMeanwhile):
            if "terms" in parts:
                result.messages += await rebuild_terms(core.db, core.transactions, user_id)
            if "vectors" in parts:
                await core.embeddings.rebuild(user_id)
            if "profile" in parts:
                await core.marker.rebuild(user_id)
            if "observations" in parts:
                await core.observations.rebuild(user_id)
            if "notes" in parts:
                result.notes += await core.notes.rebuild(user_id)
    return result


async def work_until_done(core: Service, on_progress: Callable[[int], None]) -> list[str]:
    """Run jobs until none is due. Returns the errors of those that are failing."""
    await core.resume_jobs()
    kinds = list(core.handlers)
    async with asyncio.TaskGroup() as group:
        working = group.create_task(core.work())
        while (backlog := await core.queue.backlog(kinds)).due:
            on_progress(backlog.due)
            await asyncio.sleep(0.2)
        working.cancel()
    return backlog.errors


async def _users(core: Service, only: AuthorisedId | None) -> AsyncIterator[AuthorisedId]:
    if only:
        yield only
    else:
        async for user_id in core.summaries.all_users():
            yield user_id


async def _check_database(core: Service) -> Check:
    version = await core.db.fetchval("SHOW server_version")
    vector_version = await core.db.fetchval("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
    settings = core.settings
    place = "at DATABASE_URL" if settings.database_url else f"embedded in {settings.data_dir}"
    detail = f"PostgreSQL {version} with pgvector {vector_version}, {place}"
    if not settings.database_url and (free := shutil.disk_usage(settings.data_dir).free) < _LOW_DISK_BYTES:
        remedy = "Free some space, or move QUOTH_DATA_DIR."
        return Check(
            name="database", status="warning", detail=f"{detail}. Only {free // MIB} MiB are free", remedy=remedy
        )
    return Check(name="database", status="ok", detail=detail)


def _check_embedder(core: Service) -> Check:
    model = core.model
    if not model.embedder:
        remedy = "To search by meaning, unset QUOTH_EMBEDDING_MODEL."
        return Check(name="embedder", status="warning", detail="None, so only keywords are searched", remedy=remedy)
    if model.problem or not model.space:
        remedy = "Check QUOTH_EMBEDDING_MODEL, and any QUOTH_EMBEDDING_BASE_URL and QUOTH_EMBEDDING_API_KEY."
        return Check(name="embedder", status="failed", detail=model.problem or "Not loaded", remedy=remedy)
    return Check(name="embedder", status="ok", detail=f"{model.embedder.name}, {model.space.dimensions} dimensions")


async def _check_chat_model(model: ChatModel | None, name: str | None) -> Check:
    """Send the model one small request. It offers a tool, since recall needs tool calls."""
    if not model:
        remedy = "For the recall agent, set QUOTH_LLM_BASE_URL and QUOTH_LLM_MODEL."
        return Check(name="chat model", status="ok", detail="None, so recall is extractive", remedy=remedy)
    tool = function_tool(
        "ping", "Confirms that tools work.", {"type": "object", "properties": {"word": {"type": "string"}}}
    )
    try:
        reply = await model.complete([{"role": "user", "content": "Call the ping tool."}], [tool], _PROBE_SECONDS)
    except ModelError as error:
        remedy = "Check QUOTH_LLM_BASE_URL, QUOTH_LLM_MODEL and QUOTH_LLM_API_KEY."
        return Check(name="chat model", status="failed", detail=error.message, remedy=remedy)
    if not reply.calls:
        remedy = "Turn on tool calls in its server, or choose another model."
        return Check(name="chat model", status="warning", detail=f"{name} answers, but called no tool", remedy=remedy)
    return Check(name="chat model", status="ok", detail=f"{name} answers and calls tools")


async def _check_backlog(core: Service) -> Check:
    backlog = await core.queue.backlog(list(core.handlers))
    if backlog.parked:
        cause = next(error for error in backlog.errors if "parked" in error)
        remedy = "The log has the stack. A restart, or `quoth worker --until-done`, tries them again."
        return Check(
            name="backlog", status="failed", detail=f"{backlog.parked} jobs are parked. {cause}", remedy=remedy
        )
    if backlog.errors:
        remedy = "Mend that. The jobs are retried by themselves."
        return Check(name="backlog", status="warning", detail=f"Jobs are failing: {backlog.errors[0]}", remedy=remedy)
    detail = f"{backlog.due} jobs are due"
    if backlog.due and not backlog.running:
        remedy = "Run `quoth serve`, or `quoth worker --until-done`."
        status: Literal["ok", "warning"] = "warning" if backlog.oldest_seconds > _STALLED_SECONDS else "ok"
        return Check(name="backlog", status=status, detail=f"{detail}, and none is running", remedy=remedy)
    return Check(name="backlog", status="ok", detail=detail)


async def _check_index(core: Service) -> Check:
    if await core.db.fetchval("SELECT true FROM quoth.terms WHERE analyser <> $1 LIMIT 1", analysis.VERSION):
        detail = "Some messages were indexed by another release"
        remedy = "After an upgrade the server renews them by itself. If this stays, run `quoth reindex --only terms`."
        return Check(name="index", status="warning", detail=detail, remedy=remedy)
    return Check(name="index", status="ok", detail="Search terms are current")
