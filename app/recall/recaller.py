"""One recall, from request to result: by the agent if it can be, and otherwise by extraction."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from app.models.chat import ChatModel, ModelError, ModelUnavailable
from app.recall.agent.budget import Budget
from app.recall.agent.loop import FIRST_HITS, Run
from app.recall.agent.submission import Checked
from app.recall.agent.toolbox import Sources
from app.recall.extractive import extract, hits_wanted
from app.recall.schemas import Limits, RecallRequest, RecallResult, SearchedRange, Usage
from app.recall.skills.library import SkillLibrary
from app.recall.task import OnStep, Task
from app.recall.view import View, empty_view, fit_view
from app.search.passages import Clues
from app.search.ranking.ranker import Ranking
from app.text.tokens import count_tokens
from app.threads import in_thread_if_long


@dataclass
class _Outcome:
    mode: Literal["agent", "extractive"]
    view: View
    partial: bool
    answer: str | None = None
    data: Any = None


class Recaller:
    def __init__(self, sources: Sources, skills: SkillLibrary, model: ChatModel | None, budget: Budget) -> None:
        self._sources = sources
        self._skills = skills
        self._model = model
        self._budget = budget

    async def recall(self, user_id: str, request: RecallRequest, on_step: OnStep | None = None) -> RecallResult:
        task = Task(user_id, request, self._skills.catalogue(), on_step)
        if request.mode == "agent" and not self._model:
            raise ModelUnavailable("mode: agent needs a chat model. Set QUOTH_LLM_BASE_URL and QUOTH_LLM_MODEL.")
        if request.mode == "extractive" or not self._model:
            outcome, ranking = await self._extract(task)
            return _result(task, outcome, ranking, Usage())
        run = Run(self._model, self._sources, task, self._budget)
        ranking = await self._rank(task, FIRST_HITS)
        if not (found := await _by_agent(task, run, ranking)):
            # Ranked anew: the model may have narrowed the task, and messages may have been erased meanwhile.
            found, ranking = await self._extract(task)
            # A failed model must not read as "nothing is known".
            found.partial |= run.cut_short or not found.view.claims
            if not found.view.claims:
                found.view = View("", [], [])
        return _result(task, found, ranking, run.meter.usage, len(run.evidence.shown))

    async def _extract(self, task: Task) -> tuple[_Outcome, Ranking]:
        request = task.request
        ranking = await self._rank(task, task.skill.options.passages or hits_wanted(request.max_tokens))
        texts = (hit.message.content for hit in ranking.hits)
        view, left_out = await in_thread_if_long(texts, lambda: extract(ranking, request.question, request.max_tokens))
        if left_out:
            task.warn(f"{left_out} more relevant passages did not fit in max_tokens.")
        if task.request.mode != "extractive" and (task.schema or task.skill.options.answer == "required"):
            task.warn(f"Only the agent can fill the answer or data of {task.skill.name}. This view is extractive.")
        return _Outcome("extractive", view, partial=bool(left_out) and not view.claims), ranking

    async def _rank(self, task: Task, limit: int) -> Ranking:
        began, question = time.monotonic(), task.request.question
        ranking = await self._sources.ranker.rank(task.visible, question, limit, task.now)
        task.record("search", began, {"query": question}, [hit.message.message_id for hit in ranking.hits])
        task.warn(*ranking.warnings)
        task.now = ranking.now
        if ranking.hits:
            task.clues = Clues(ranking.hits[0].clues.weights)
        return ranking


async def _by_agent(task: Task, run: Run, ranking: Ranking) -> _Outcome | None:
    """None calls for the extractive view in its place."""
    may_fall_back = task.request.mode == "auto"
    try:
        checked = await run.view(ranking)
    except ModelError as error:
        if not may_fall_back:
            raise
        task.warn(f"{error.message} This view is extractive instead.")
        return None
    if checked is None:
        task.warn("The model submitted no view." + (" This one is extractive instead." if may_fall_back else ""))
        return None if may_fall_back else _Outcome("agent", View("", [], []), partial=True)
    return _from_checked(task, checked, run.cut_short)


def _from_checked(task: Task, checked: Checked, cut_short: bool) -> _Outcome:
    question, max_tokens = task.request.question, task.request.max_tokens
    task.warn(*checked.warnings)
    partial = cut_short or bool(checked.warnings)
    if not checked.claims:
        return _Outcome("agent", View("", [], []) if partial else empty_view(question, max_tokens), partial)
    view = fit_view(checked.claims, checked.messages, question, max_tokens)
    if left_out := len(checked.claims) - len(view.claims):
        task.warn(f"{left_out} claims did not fit in max_tokens and were dropped, with any answer and data.")
        return _Outcome("agent", view, partial=True)
    return _Outcome("agent", view, partial, checked.answer, checked.data)


def _result(task: Task, outcome: _Outcome, ranking: Ranking, usage: Usage, shown: int = 0) -> RecallResult:
    view, visible = outcome.view, task.visible
    since, until = visible.time_range
    return RecallResult(
        memory_view=view.text,
        evidence=view.evidence,
        answer=outcome.answer,
        data=outcome.data,
        claims=view.claims,
        status="partial" if outcome.partial else "ok" if view.claims else "no_evidence",
        mode=outcome.mode,
        skill=task.skill.name,
        limits=Limits(
            time_range=SearchedRange(since=since, until=until),
            role=visible.role,
            conversation_id=task.request.filter.conversation_id if task.request.filter else None,
            as_of=visible.as_of,
            messages_considered=shown if outcome.mode == "agent" else ranking.considered,
            max_tokens=task.request.max_tokens,
            coverage=ranking.coverage,
        ),
        warnings=task.warnings,
        trace=task.trace,
        usage=usage.model_copy(update={"view_tokens": count_tokens(view.text)}),
    )
