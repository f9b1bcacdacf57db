"""One recall, from request to result: by the agent if it can be, and otherwise by extraction."""

import time
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from app.access.authorised import AuthorisedId
from app.citations.claims import Checked
from app.citations.schemas import Finding, Match
from app.log.visibility import Filter
from app.models.chat import ChatModel, ModelError, ModelUnavailable
from app.offload import in_thread
from app.offload.schemas import schema_problem
from app.profile.asking import asks_for_profile
from app.recall.agent.budget import Budget
from app.recall.agent.loop import AgentRun
from app.recall.agent.opening import hits_for_opening
from app.recall.extractive import extract, hits_wanted
from app.recall.note_lines import FindNotes, write_notes
from app.recall.profile_view import profile_data, write_profile
from app.recall.schemas import Limits, RecalledNote, RecallRequest, RecallResult, SearchedRange, Usage
from app.recall.selection import ChosenHit, select
from app.recall.skills.library import SkillLibrary
from app.recall.sources import Sources
from app.recall.task import OnStep, Task
from app.recall.view import View, fit_view, nothing_known
from app.search.passages import Clues, chars_near_clues
from app.search.ranking.followups import earlier_turns
from app.search.ranking.ranker import Ranking
from app.text.tokens import count_tokens

_NO_VIEW = View("", [], [])
_LEAST_HITS = 25  # An update may rank well below what it replaces.
_GAP_TOKENS = 2  # The empty line between the quotes and the notes.
_WRITING_EFFORT = 4  # For each token of a profile, as `in_thread` measures work.


@dataclass
class _Outcome:
    mode: Literal["agent", "extractive"]
    view: View
    partial: bool
    answer: str | None = None
    data: Any = None
    finding: Finding | None = None
    notes: list[RecalledNote] = field(default_factory=list)


class Recaller:
    def __init__(
        self, sources: Sources, find_notes: FindNotes, skills: SkillLibrary, model: ChatModel | None, budget: Budget
    ) -> None:
        self._sources = sources
        self._find_notes = find_notes
        self._skills = skills
        self._model = model
        self._budget = budget

    async def recall(
        self, user_id: AuthorisedId, request: RecallRequest, on_step: OnStep | None = None
    ) -> RecallResult:
        task = Task(user_id, request, self._skills.catalogue(), on_step)
        if request.mode == "agent" and not self._model:
            raise ModelUnavailable("mode: agent needs a chat model. Set QUOTH_LLM_BASE_URL and QUOTH_LLM_MODEL.")
        if request.mode == "extractive" or not self._model:
            outcome, ranking = await self._extract(task)
            return _result(task, outcome, ranking, Usage())
        return await self._recall_by_agent(task, self._model)

    async def _recall_by_agent(self, task: Task, model: ChatModel) -> RecallResult:
        """Runs the agent, and falls back on an extractive view if it fails and the mode allows that."""
        run = AgentRun(model, self._sources, task, self._budget)
        ranking = await self._rank(task, hits_for_opening(task))
        if outcome := await _agent_outcome(task, run, ranking):
            _add_notes(task, outcome, ranking, await self._notes(task, ranking))
        else:
            # Ranked anew: the model may have narrowed the task, and messages may have been erased meanwhile.
            outcome, ranking = await self._extract(task)
            # A failed model must not read as "nothing is known".
            outcome.partial |= run.cut_short or not outcome.view.claims
        return _result(task, outcome, ranking, run.meter.usage, len(run.evidence.shown))

    async def _extract(self, task: Task) -> tuple[_Outcome, Ranking]:
        request = task.request
        limit = task.skill.options.passages or hits_wanted(request.max_tokens)
        ranking = await self._rank(task, max(limit, _LEAST_HITS))
        chosen, notes = await select(self._sources.ranker, ranking, limit), await self._notes(task, ranking)
        # Notes are guaranteed a third of the room, and also get what the quotes leave.
        for_notes = write_notes(notes, ranking.question, request.max_tokens // 3)[0]
        room = request.max_tokens - (count_tokens(for_notes) + _GAP_TOKENS if for_notes else 0)
        outcome = await self._profile(task, chosen, room) if task.wants_profile else None
        outcome = outcome or await self._quotes(task, chosen, room)
        is_unfilled = task.skill.options.answer == "required" or (task.schema and outcome.data is None)
        if task.request.mode != "extractive" and is_unfilled:
            task.warn(f"Only the agent can fill the answer or data of {task.skill.name}. This view is extractive.")
        _add_notes(task, outcome, ranking, notes)
        return outcome, ranking

    async def _quotes(self, task: Task, chosen: list[ChosenHit], room: int) -> _Outcome:
        answered = await self._sources.ranker.answered_turns(task.visible.user_id, [choice.hit for choice in chosen])
        chars = chars_near_clues(choice.hit.message.content for choice in chosen)
        view, left_out = await in_thread(chars, lambda: extract(chosen, answered, task.request.question, room))
        if left_out:
            task.warn(f"{left_out} more relevant passages did not fit in max_tokens.")
        return _Outcome("extractive", view, partial=bool(left_out) and not view.claims)

    async def _profile(self, task: Task, chosen: list[ChosenHit], room: int) -> _Outcome | None:
        """Returns the profile as a view, or None if it is empty. The answer to a narrower question comes before it."""
        question = task.request.question
        profile, warnings = await self._sources.profile(task.visible, room)
        task.warn(*warnings)
        if not profile.marks:
            return None
        leading = [] if asks_for_profile(question) else [choice for choice in chosen if choice.match == "strong"]
        asked = (await self._quotes(task, leading, room // 2)).view
        view, marks = await in_thread(_WRITING_EFFORT * room, lambda: write_profile(profile, asked, question, room))
        if left_out := profile.no_room + len(profile.marks) - len(marks):
            task.warn(f"{left_out} or more lines of the profile did not fit in max_tokens.")
        data = profile_data(marks)
        fits_schema = task.schema and not await schema_problem(task.schema.document, data, "data")
        return _Outcome("extractive", view, partial=not view.claims, data=data if fits_schema else None)

    async def _rank(self, task: Task, limit: int) -> Ranking:
        began, question = time.monotonic(), task.request.question
        if conversation_id := task.request.conversation_id:
            task.earlier = await earlier_turns(
                self._sources.reader, task.visible.user_id, conversation_id, task.request.as_of
            )
        ranking = await self._sources.ranker.rank(task.visible, question, limit, task.now, task.earlier)
        task.record("search", began, {"query": question}, [hit.message.message_id for hit in ranking.hits])
        task.warn(*ranking.warnings)
        task.now = ranking.question.now
        if ranking.hits:
            task.clues = Clues(ranking.hits[0].clues.weights)
        return ranking

    async def _notes(self, task: Task, ranking: Ranking) -> list[RecalledNote]:
        """Returns the notes that bear on the question. A filter allows none, as a note could reveal what it hides."""
        if task.request.filter not in (None, Filter()):
            return []
        return await self._find_notes(task.visible.user_id, ranking.question, task.request.as_of)


def _add_notes(task: Task, outcome: _Outcome, ranking: Ranking, notes: list[RecalledNote]) -> None:
    quotes = outcome.view.text
    room = task.request.max_tokens - (count_tokens(quotes) + _GAP_TOKENS if quotes else 0)
    text, outcome.notes = write_notes(notes, ranking.question, room)
    outcome.view = replace(outcome.view, text="\n\n".join(filter(None, [quotes, text])))
    if left_out := len(notes) - len(outcome.notes):
        task.warn(f"{left_out} relevant notes did not fit in max_tokens.")
        outcome.partial |= not outcome.view.text


async def _agent_outcome(task: Task, run: AgentRun, ranking: Ranking) -> _Outcome | None:
    """Returns the agent's outcome, or warns and returns None if an extractive view is to take its place."""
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
        return None if may_fall_back else _Outcome("agent", _NO_VIEW, partial=True)
    return _from_checked(task, checked, run.cut_short)


def _from_checked(task: Task, checked: Checked, cut_short: bool) -> _Outcome:
    task.warn(*checked.warnings)
    partial = cut_short or bool(checked.warnings)
    if not checked.claims:
        return _Outcome("agent", _NO_VIEW, partial)
    view = fit_view(checked.claims, checked.messages, task.request.question, task.request.max_tokens)
    if left_out := len(checked.claims) - len(view.claims):
        task.warn(f"{left_out} claims did not fit in max_tokens and were dropped, with any answer and data.")
        return _Outcome("agent", view, partial=True)
    return _Outcome("agent", view, partial, checked.answer, checked.data, checked.finding)


def _match(outcome: _Outcome) -> Match | None:
    """Returns how likely the view is to hold the answer. The agent's claims are strong unless it says they lack it."""
    if not (claims := outcome.view.claims):
        return None
    return "weak" if outcome.finding == "not_given" or all(claim.match == "weak" for claim in claims) else "strong"


def _status(outcome: _Outcome) -> Literal["ok", "no_evidence", "partial"]:
    if outcome.partial:
        return "partial"
    return "ok" if outcome.view.text else "no_evidence"


def _result(task: Task, outcome: _Outcome, ranking: Ranking, usage: Usage, shown: int = 0) -> RecallResult:
    view, visible, request = outcome.view, task.visible, task.request
    since, until = visible.time_range
    status = _status(outcome)
    text = nothing_known(request.question, request.max_tokens) if status == "no_evidence" else view.text
    return RecallResult(
        memory_view=text,
        evidence=view.evidence,
        answer=outcome.answer,
        finding=outcome.finding,
        data=outcome.data,
        claims=view.claims,
        notes=outcome.notes,
        status=status,
        match=_match(outcome),
        mode=outcome.mode,
        skill=task.skill.name,
        limits=Limits(
            time_range=SearchedRange(since=since, until=until),
            role=visible.role,
            conversation_id=request.filter.conversation_id if request.filter else None,
            as_of=visible.as_of,
            messages_considered=shown if outcome.mode == "agent" else ranking.considered,
            max_tokens=request.max_tokens,
            coverage=ranking.coverage,
        ),
        warnings=task.warnings,
        trace=task.trace,
        usage=usage.model_copy(update={"view_tokens": count_tokens(text)}),
    )
