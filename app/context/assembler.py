"""Reads the parts of a context, and shares the budget among them."""

import asyncio
from dataclasses import dataclass

from app.access.authorised import AuthorisedId
from app.context.blocks import Block, system_messages
from app.context.history import History
from app.context.note_blocks import NoteBlocks, read_note_blocks
from app.context.recalled import ObservationBlock, evidence_block, evidence_tokens
from app.context.schemas import Context, ContextRequest, Section
from app.context.scratchpad import Scratchpad, read_scratchpad
from app.context.window import COUNTING_SPEED, Window, read_window
from app.log.fields import check_id_length
from app.log.read import Reader
from app.log.transactions import UserTransactions
from app.log.visibility import Filter, Visibility
from app.notes.notes import Notes
from app.observations.observations import Observations, Observed
from app.offload import in_thread, total_chars
from app.search.ranking.ranker import Hit, Ranker
from app.settings import Settings
from app.text.fences import Fences
from app.working_memory.keeper import WorkingMemory

_DEFAULT_TOKENS = 8000
# When not all fits, these parts of the room are held back from the last messages.
_OBSERVATIONS_SHARE, _EVIDENCE_SHARE, _NOTES_SHARE = 0.35, 0.35, 0.3
# The best hits are often among the last messages, so more are ranked than are wanted.
_SPARE_HITS = 40


@dataclass(frozen=True)
class _Found:
    visible: Visibility
    hits: list[Hit]
    warnings: list[str]


@dataclass(frozen=True)
class _Parts:
    window: Window
    observed: Observed | None
    scratchpad: Scratchpad | None
    found: _Found | None
    notes: NoteBlocks | None

    @property
    def effort(self) -> int:
        """How much work it is to fit and print them, as `in_thread` measures it."""
        blocks = [self.notes.rules, self.notes.index, self.notes.found] if self.notes else []
        blocks += [self.scratchpad.block] if self.scratchpad else []
        chars = sum(exchange.chars for exchange in (*self.window.pinned, *self.window.others))
        chars += total_chars(line.text for block in blocks for line in block.lines)
        observed_tokens = sum(batch.tokens for batch in self.observed.stream.batches) if self.observed else 0
        return chars // COUNTING_SPEED + observed_tokens


class Assembler:
    def __init__(
        self,
        settings: Settings,
        reader: Reader,
        ranker: Ranker,
        memory: WorkingMemory,
        observations: Observations,
        notes: Notes,
        fences: Fences,
        transactions: UserTransactions,
    ) -> None:
        self._transactions = transactions
        self._fences = fences
        self._settings = settings
        self._reader = reader
        self._ranker = ranker
        self._memory = memory
        self._observations = observations
        self._notes = notes

    async def assemble(self, user_id: AuthorisedId, memory_owner: AuthorisedId, request: ContextRequest) -> Context:
        check_id_length(request.conversation_id, "conversation_id", self._settings)
        watch = await self._transactions.watch()
        (window, observed), scratchpad, found, notes = await asyncio.gather(
            self._history(user_id, request),
            self._scratchpad(memory_owner, request),
            self._find(user_id, request),
            self._note_blocks(user_id, request),
        )
        parts = _Parts(window, observed, scratchpad, found, notes)
        budget, effort = self._budget(request, observed), parts.effort
        older, room = await in_thread(effort, lambda: _fit(request, parts, budget))
        evidence = None
        if found and (options := request.semantic_recall):
            evidence = await evidence_block(
                self._reader, found.visible, found.hits, options, window.seqs, older.quoted()
            )
            evidence.fit(room)
        context = await in_thread(effort, lambda: _result(request, parts, budget, older.block, evidence, self._fences))
        return context.model_copy(update={"read_at": watch.began})

    def _budget(self, request: ContextRequest, observed: Observed | None) -> int:
        for_observing = observed.most_raw + self._settings.reflect_tokens if observed else 0
        return request.max_tokens or _DEFAULT_TOKENS + for_observing

    async def _history(self, user_id: AuthorisedId, request: ContextRequest) -> tuple[Window, Observed | None]:
        observed = None
        if options := request.observations:
            by_user = (options.scope or self._settings.observe_scope) == "user"
            subject = "" if by_user else request.conversation_id or ""
            asked = "observations" in request.model_fields_set
            observed = await self._observations.current(user_id, subject, asked, request.as_of, request.wait_ms)
        if request.last_messages == 0:
            return Window(), observed
        visible = Visibility(user_id, as_of=request.as_of).narrowed(Filter(conversation_id=request.conversation_id))
        history = History(self._reader, visible, self._budget(request, observed))
        return await read_window(history, request.last_messages, observed), observed

    async def _scratchpad(self, user_id: AuthorisedId, request: ContextRequest) -> Scratchpad | None:
        options = request.working_memory
        return await read_scratchpad(self._memory, user_id, request, options) if options else None

    async def _note_blocks(self, user_id: AuthorisedId, request: ContextRequest) -> NoteBlocks | None:
        return await read_note_blocks(self._notes, user_id, request, request.notes) if request.notes else None

    async def _find(self, user_id: AuthorisedId, request: ContextRequest) -> _Found | None:
        options = request.semantic_recall
        if not (options and options.top_k and request.query and request.query.strip()):
            return None
        visible = Visibility(user_id, as_of=request.as_of).narrowed(options.filter)
        if options.scope == "conversation":
            visible = visible.narrowed(Filter(conversation_id=request.conversation_id))
        limit = options.top_k + max(_SPARE_HITS, min(150, request.last_messages or 0))
        ranking = await self._ranker.rank(visible, request.query, limit, request.present())
        return _Found(visible, ranking.hits, ranking.warnings)


def _fit(request: ContextRequest, parts: _Parts, room: int) -> tuple[ObservationBlock, int]:
    """The rules and the newest turn come first, then working memory. Returns the room that is left for evidence."""
    window, pad, found, options = parts.window, parts.scratchpad, parts.found, request.semantic_recall
    room -= parts.notes.rules.fit(room - window.least_tokens(room // 4)) if parts.notes else 0
    room -= window.fit_pinned(room, spare=room // 2)
    room -= pad.fit(room) if pad else 0
    room -= parts.notes.fit(int(_NOTES_SHARE * room)) if parts.notes else 0
    older = ObservationBlock(parts.observed.stream if parts.observed else None)
    for_evidence = min(int(_EVIDENCE_SHARE * room), evidence_tokens(found.hits, options)) if found and options else 0
    # Cutting the window brings out the notes on what was cut, which need room in turn.
    for _ in range(2):
        for_older = min(int(_OBSERVATIONS_SHARE * room), older.beside(window.seqs).tokens)
        used = window.fit_others(room - for_evidence - for_older)
    room -= used
    room -= older.beside(window.seqs).fit(room - for_evidence)
    return older, room


def _result(
    request: ContextRequest, parts: _Parts, budget: int, older: Block, evidence: Block | None, fences: Fences
) -> Context:
    pad, window, notes = parts.scratchpad, parts.window, parts.notes
    stable = [notes.rules, notes.index] if notes else []
    stable += [*([older] if parts.observed else []), *([pad.block] if pad else [])]
    recalled = [*([notes.found] if notes else []), *([evidence] if evidence else [])]
    earlier, newest = window.split()
    # Evidence changes with every query, so it goes behind all that a provider's cache could keep. A window that
    # slides is not among that.
    grows = parts.observed and request.last_messages is None
    for_query = system_messages(recalled, fences)
    middle = [*earlier, *for_query] if grows else [*for_query, *earlier]
    sections = [block.section() for block in (*stable, *recalled)]
    sections += [window.section()] if request.last_messages != 0 else []
    sections += [pad.tools_section()] if pad and not request.read_only else []
    warnings = list(
        dict.fromkeys(each for part in (parts.observed, parts.found, notes, window) if part for each in part.warnings)
    )
    return Context(
        messages=[*system_messages(stable, fences), *middle, *newest],
        tools=pad.tools if pad else [],
        working_memory=pad.target if pad else None,
        sections=sections,
        tokens=sum(section.tokens for section in sections),
        max_tokens=budget,
        warnings=warnings + _cut_warnings(sections),
    )


def _cut_warnings(sections: list[Section]) -> list[str]:
    cut = ", ".join(f"{section.cut} of {section.name}" for section in sections if section.cut)
    return [f"Not everything fitted. Cut: {cut}."] if cut else []
