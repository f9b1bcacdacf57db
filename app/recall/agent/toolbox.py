"""Runs the model's tool calls. The user and the caller's filter are bound here, out of its reach."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, Literal

from pydantic import ValidationError

from app.citations.evidence import PASSAGE_TOKENS, Evidence
from app.citations.submit_tool import SUBMIT
from app.errors import InvalidArgument, NotFound, invalid_fields
from app.log.message import Message
from app.log.read import Reader
from app.log.schemas import NeighborsQuery, RangeQuery
from app.log.visibility import Visibility
from app.models.chat import Json, ToolCall
from app.models.embedder import EmbedderError
from app.recall.agent import prompts
from app.recall.agent import tool_specs as specs
from app.recall.skills.skill import read_file
from app.recall.task import Task
from app.search.lexical import LexicalSearch
from app.search.passages import Clues
from app.search.ranking.ranker import Ranker
from app.search.semantic import SemanticSearch
from app.text.chunking import chunks

_ANCHOR_TOKENS = 600

SearchKind = Literal["rank", "keyword", "meaning"]
Found = list[tuple[Message, Clues]]


@dataclass(frozen=True)
class Sources:
    reader: Reader
    ranker: Ranker
    lexical: LexicalSearch
    semantic: SemanticSearch

    async def find(
        self, visible: Visibility, query: str, by: SearchKind, limit: int, now: datetime
    ) -> tuple[Found, list[str]]:
        """The hits, and any warnings."""
        if by == "keyword":
            return await self.lexical.best(visible, query, limit), []
        if by == "meaning":
            return await self.semantic.best(visible, query, limit), []
        ranking = await self.ranker.rank(visible, query, limit, now)
        return [(hit.message, hit.clues) for hit in ranking.hits], ranking.warnings


@dataclass
class ToolResult:
    text: str
    hits: list[str] = field(default_factory=list)
    error: str | None = None


class Toolbox:
    def __init__(self, sources: Sources, task: Task, evidence: Evidence) -> None:
        self._sources = sources
        self._task = task
        self._evidence = evidence
        self._tools: dict[str, tuple[type[specs.Arguments], Callable[[Any, int], Awaitable[ToolResult]]]] = {
            "search": (specs.SearchArguments, partial(self._search, "rank")),
            "lexical_search": (specs.SearchArguments, partial(self._search, "keyword")),
            "semantic_search": (specs.SearchArguments, partial(self._search, "meaning")),
            "messages_list": (specs.ListArguments, self._messages_list),
            "neighbors": (specs.NeighborsArguments, self._neighbors),
            "load_skill": (specs.SkillArguments, self._load_skill),
            "read_skill_file": (specs.FileArguments, self._read_skill_file),
        }

    def definitions(self, only_submit: bool = False) -> list[Json]:
        allowed = () if only_submit else self._task.tools
        return specs.definitions(allowed, list(self._task.catalogue.skills), self._task.schema)

    async def run(self, call: ToolCall, room: int) -> ToolResult:
        """A result of at most about `room` tokens. A mistake that the model can correct is a result too."""
        try:
            if call.name not in self._task.tools:
                known = ", ".join([*sorted(self._task.tools), SUBMIT])
                raise InvalidArgument(f"There is no tool '{call.name[:60]}'. Use one of: {known}.")
            if call.arguments is None:
                raise InvalidArgument("The arguments were not a JSON object.")
            kind, run = self._tools[call.name]
            return await run(kind.model_validate(call.arguments, context=self._task.now.tzinfo), room)
        except ValidationError as error:
            problem = invalid_fields(error.errors()).message
        except (InvalidArgument, NotFound) as error:
            problem = error.message
        except EmbedderError as error:
            self._task.warn(error.message)
            problem = "Search by meaning is unavailable. Use lexical_search."
        return ToolResult(f"Error: {problem}", error=problem)

    async def _search(self, by: SearchKind, given: specs.SearchArguments, room: int) -> ToolResult:
        found, warnings = await self._sources.find(self._visible(given), given.query, by, given.limit, self._task.now)
        self._task.warn(*warnings)
        return await self._show(found, room)

    async def _messages_list(self, given: specs.ListArguments, room: int) -> ToolResult:
        query = RangeQuery(order=given.order, page_size=given.limit, cursor=given.cursor)
        page = await self._sources.reader.range(self._visible(given), query)
        # Shorter cuts, so that the whole page fits and the cursor skips nothing.
        each = max(20, min(PASSAGE_TOKENS, room // given.limit - 40))
        result = await self._show([(message, self._task.clues) for message in page.items], room, each)
        if page.next_cursor and len(result.hits) == len(page.items):
            result.text += f"\nThere are more. Repeat the call with cursor {page.next_cursor}"
        return result

    async def _neighbors(self, given: specs.NeighborsArguments, room: int) -> ToolResult:
        anchor_id = self._evidence.real_id(given.message_id)
        query = NeighborsQuery(before=given.before, after=given.after, scope=given.scope)
        around = (await self._sources.reader.neighbors(self._task.visible, anchor_id, query)).items
        at = [message.message_id for message in around].index(anchor_id)
        seen = self._evidence.shown.get(anchor_id)
        clues = Clues({}, by_meaning=seen.span) if seen else self._task.clues
        length = min(_ANCHOR_TOKENS, room // 3)
        anchor = await self._show([(around[at], clues)], room, length)
        nearest_first = [around[place] for place in sorted(range(len(around)), key=lambda place: abs(place - at))[1:]]
        others = await self._show([(message, self._task.clues) for message in nearest_first], room - length - 50)
        return ToolResult(f"{anchor.text}\nAround it:\n{others.text}", anchor.hits + others.hits)

    async def _load_skill(self, given: specs.SkillArguments, room: int) -> ToolResult:
        skill = self._task.catalogue.get(given.name)
        if skill in self._task.skills:
            return ToolResult("That skill is already active.")
        self._task.activate(skill)
        return ToolResult("\n".join([prompts.skill_text(skill), *self._task.scope_notes()]))

    async def _read_skill_file(self, given: specs.FileArguments, room: int) -> ToolResult:
        text = read_file(self._task.catalogue.get(given.name).folder, given.path)[given.offset :]
        end = next(chunks(text, max(room, 20)), (0, 0))[1]
        more = f"\n(Cut. Read on with offset {given.offset + end}.)" if text[end:].strip() else ""
        return ToolResult(text[:end] + more or "(Empty.)")

    def _visible(self, given: specs.Narrowing) -> Visibility:
        return self._task.visible.narrowed(given.as_filter()).narrowed(given.filter)

    async def _show(self, found: Sequence[tuple[Message, Clues]], room: int, each: int = PASSAGE_TOKENS) -> ToolResult:
        return ToolResult(*await self._evidence.show(found, room, each))
