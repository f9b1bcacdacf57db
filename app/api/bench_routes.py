"""The two routes that NoMemory's benchmark client calls. They exist only under QUOTH_BENCH_ROUTES."""

from fastapi import Request
from pydantic import BaseModel

from app.api.routing import Core, HeaderUser, make_router, needs
from app.api.streaming import while_connected
from app.log import fields
from app.log.message import Message
from app.recall.judge import Case, Verdict
from app.recall.schemas import RecallRequest

router = make_router("Benchmarks", "/v1/bench/locomo")


class Asked(fields.Request):
    question: fields.QueryText
    now: fields.Time | None = None


class Answered(BaseModel):
    answer: str
    evidence: list[Message]


@router.post("/qa", openapi_extra=needs("admin"))
async def bench_answer(core: Core, user_id: HeaderUser, body: Asked, request: Request) -> Answered:
    """An ordinary agent recall with the `short-answer` skill. The answer is empty if there is none."""
    recall = RecallRequest(question=body.question, now=body.now, skill="short-answer", mode="agent")
    result = await while_connected(request, core.recall(user_id, recall))
    return Answered(answer=result.answer or "", evidence=result.evidence)


@router.post("/judge", openapi_extra=needs("admin"))
async def bench_judge(core: Core, case: Case) -> Verdict:
    return await core.judge(case)
