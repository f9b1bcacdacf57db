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
from app.log.read import outwards_from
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
        """Runs a call, and returns about `room` tokens at most.

        A mistake that the model can correct is a result too.
        """
        try:
            if call.name not in self._task.tools:
                known = ", ".join([*sorted(self._task.tools), SUBMIT])
                raise InvalidArgument(f"There is no tool '{call.name[:60]}'. Use one of: {known}.")
            if call.arguments is None:
                raise InvalidArgument("The arguments were not a JSON object.")
            arguments_type, run_tool = self._tools[call.name]
            return await run_tool(arguments_type.model_validate(call.arguments, context=self._task.now.tzinfo), room)
        except ValidationError as error:
            problem = invalid_fields(error.errors()).message
        except (InvalidArgument, NotFound) as error:
            problem = error.message
        except EmbedderError as error:
            self._task.warn(error.message)
            problem = "Search by meaning is unavailable. Use lexical_search."
        return ToolResult(f"Error: {problem}", error=problem)

    async def _search(self, by: SearchKind, arguments: specs.SearchArguments, room: int) -> ToolResult:
        """Shows new hits. Those shown before do not count against the limit, so a repeat brings the next ones."""
        depth = min(_MOST_HITS, arguments.limit + len(self._evidence.shown))
        hits, warnings, total = await self._sources.find(
            self._visible(arguments), arguments.query, by, depth, self._task.now
        )
        self._task.warn(*warnings)
        result = ToolResult(*await self._evidence.show(_passages(hits), room, most_new=arguments.limit))
        if total is not None and hits:
            counted = f"{total} or more" if total == (MOST_COUNTED if by == "keyword" else depth) else total
            result.text += f"\n(Messages that {'match' if by == 'keyword' else 'may be relevant'}: {counted}.)"
        return result

    async def _messages_list(self, arguments: specs.ListArguments, room: int) -> ToolResult:
        query = RangeQuery(order=arguments.order, page_size=arguments.limit, cursor=arguments.cursor)
        page = await self._sources.reader.range(self._visible(arguments), query)
        # Shorter cuts, so that the whole page fits and the cursor skips nothing.
        passage_tokens = max(20, min(PASSAGE_TOKENS, room // arguments.limit - 40))
        result = await self._show([(message, self._task.clues) for message in page.items], room, passage_tokens)
        if page.next_cursor and len(result.hits) == len(page.items):
            result.text += f"\nThere are more. Repeat the call with cursor {page.next_cursor}"
        return result

    async def _neighbors(self, arguments: specs.NeighborsArguments, room: int) -> ToolResult:
        anchor_id = self._evidence.real_id(arguments.message_id)
        query = NeighborsQuery(before=arguments.before, after=arguments.after, scope=arguments.scope)
        around = (await self._sources.reader.neighbors(self._task.visible, anchor_id, query)).items
        anchor_index = [message.message_id for message in around].index(anchor_id)
        seen = self._evidence.shown.get(anchor_id)
        clues = Clues({}, by_meaning=seen.span) if seen else self._task.clues
        anchor_tokens = min(_ANCHOR_TOKENS, room // 3)
        anchor = await self._show([(around[anchor_index], clues)], room, anchor_tokens)
        _, *nearest_first = outwards_from(anchor_index, around)
        others = await self._show([(message, self._task.clues) for message in nearest_first], room - anchor_tokens - 50)
        return ToolResult(f"{anchor.text}\nAround it:\n{others.text}", anchor.hits + others.hits)

    async def _read_message(self, arguments: specs.MessageArguments, room: int) -> ToolResult:
        message = await self._sources.reader.text_of(self._task.visible, self._evidence.real_id(arguments.message_id))
        size, tokens = len(message.content), max(20, min(_READING_TOKENS, room - _LINE_TOKENS))
        rest = message.content[arguments.offset : arguments.offset + 8 * tokens]
        if not (part := next(chunks(rest, tokens), None)):
            raise InvalidArgument(f"offset: the message has only {size} characters")
        span = Span(arguments.offset + part.start, arguments.offset + part.end)
        text = self._evidence.admit(message, span).line()
        if message.content[span.end :].strip():
            text += f"\n(Cut at {span.end} of {size} characters. Read on with offset {span.end}.)"
        return ToolResult(text, [message.message_id])

    async def _load_skill(self, arguments: specs.SkillArguments, room: int) -> ToolResult:
        skill = self._task.catalogue.get(arguments.name)
        if skill in self._task.skills:
            return ToolResult("That skill is already active.")
        self._task.activate(skill)
        return ToolResult("\n".join([prompts.skill_text(skill), *self._task.scope_hints()]))

    async def _read_skill_file(self, arguments: specs.FileArguments, room: int) -> ToolResult:
        text = read_file(self._task.catalogue.get(arguments.name).folder, arguments.path)[arguments.offset :]
        end = next(chunks(text, max(room, 20)), Span(0, 0)).end
        more = f"\n(Cut. Read on with offset {arguments.offset + end}.)" if text[end:].strip() else ""
        return ToolResult(text[:end] + more or "(Empty.)")

    def _visible(self, arguments: specs.FilterArguments) -> Visibility:
        return self._task.visible.narrowed(arguments.as_filter()).narrowed(arguments.filter)

    async def _show(
        self, hits: Sequence[tuple[Message, Clues]], room: int, max_tokens: int = PASSAGE_TOKENS
    ) -> ToolResult:
        return ToolResult(*await self._evidence.show(_passages(hits, max_tokens), room))


def _passages(hits: Sequence[tuple[Message, Clues]], max_tokens: int = PASSAGE_TOKENS) -> list[Passage]:
    return [Passage(message, clues, max_tokens) for message, clues in hits]
