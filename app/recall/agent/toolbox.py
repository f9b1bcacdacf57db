"""Runs the model's tool calls. The user and the caller's filter are bound here, out of its reach."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import ValidationError

from app.citations.evidence import PASSAGE_TOKENS, Evidence, Passage
from app.citations.submit_tool import SUBMIT
from app.errors import InvalidArgument, NotFound, invalid_fields
from app.log.message import Message
from app.log.schemas import NeighborsQuery, RangeQuery
from app.log.visibility import Visibility
from app.models.chat import Json, ToolCall
from app.models.embedder import EmbedderError
from app.recall.agent import prompts
from app.recall.agent import tool_specs as specs
from app.recall.skills.skill import read_file
from app.recall.sources import SearchKind, Sources
from app.recall.task import Task
from app.search.lexical import MOST_COUNTED
from app.search.passages import Clues
from app.text.chunking import Span, chunks

_ANCHOR_TOKENS, _READING_TOKENS = 600, 1200
_LINE_TOKENS = 60
_MOST_HITS = 150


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
            "read_message": (specs.MessageArguments, self._read_message),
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
        """What was shown before does not count against the limit, so repeating a search brings the next hits."""
        depth = min(_MOST_HITS, given.limit + len(self._evidence.shown))
        found, warnings, total = await self._sources.find(self._visible(given), given.query, by, depth, self._task.now)
        self._task.warn(*warnings)
        result = ToolResult(*await self._evidence.show(_passages(found), room, most_new=given.limit))
        if total is not None and found:
            counted = f"{total} or more" if total == (MOST_COUNTED if by == "keyword" else depth) else total
            result.text += f"\n(Messages that {'match' if by == 'keyword' else 'may be relevant'}: {counted}.)"
        return result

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

    async def _read_message(self, given: specs.MessageArguments, room: int) -> ToolResult:
        message = await self._sources.reader.text_of(self._task.visible, self._evidence.real_id(given.message_id))
        size, tokens = len(message.content), max(20, min(_READING_TOKENS, room - _LINE_TOKENS))
        rest = message.content[given.offset : given.offset + 8 * tokens]
        if not (part := next(chunks(rest, tokens), None)):
            raise InvalidArgument(f"offset: the message has only {size} characters")
        span = Span(given.offset + part.start, given.offset + part.end)
        more = f"\n(Cut at {span.end} of {size} characters. Read on with offset {span.end}.)"
        line = self._evidence.admit(message, span).line()
        return ToolResult(line + more * bool(message.content[span.end :].strip()), [message.message_id])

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
        return ToolResult(*await self._evidence.show(_passages(found, each), room))


def _passages(found: Sequence[tuple[Message, Clues]], max_tokens: int = PASSAGE_TOKENS) -> list[Passage]:
    return [Passage(message, clues, max_tokens) for message, clues in found]
