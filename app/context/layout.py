"""The parts of a context: how they share the budget, and in what order they are printed."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from app.context.allocator import Demand, Part, allocate
from app.context.blocks import Block, text_of
from app.context.evidence_block import EvidenceBlock
from app.context.exchanges import Exchange
from app.context.finding import FoundEvidence
from app.context.note_blocks import NoteBlocks
from app.context.observation_block import ObservationBlock
from app.context.profile_block import ProfileBlock
from app.context.schemas import Context, ContextRequest, Section
from app.context.window import COUNTING_SPEED, Window
from app.context.working_memory_part import WorkingMemoryPart
from app.models.chat import Json
from app.observations.observations import CurrentObservations
from app.offload import total_chars
from app.profile.profiles import ProfileView
from app.search.passages import chars_near_clues
from app.text.fences import Fences

_ESSENTIAL, _WHOLE, _FLEXIBLE = range(3)
_QUOTED_WHOLE_CHARS = 400  # A message this short is only counted, and not searched for its best passage.


@dataclass(frozen=True)
class ContextParts:
    """All that was read for a context. A part that is switched off is None."""

    window: Window
    observed: CurrentObservations | None
    working_memory: WorkingMemoryPart | None
    notes: NoteBlocks | None
    evidence: FoundEvidence | None
    profile: ProfileView | None

    @property
    def effort(self) -> int:
        """How much work it is to fit and print it, as `in_thread` measures it."""
        blocks: list[Block] = [self.notes.rules, self.notes.index, self.notes.for_query] if self.notes else []
        blocks += [self.working_memory.block] if self.working_memory else []
        chars = sum(exchange.chars for exchange in self.window.exchanges)
        chars += total_chars(line.text for block in blocks for line in block.lines)
        chars += total_chars(mark.quote for mark in self.profile.selection.chosen) if self.profile else 0
        observation_batches = self.observed.stream.batches if self.observed else []
        observed_tokens = sum(observation_batch.tokens for observation_batch in observation_batches)
        quoted = [message.content for message in self.evidence.messages()] if self.evidence else []
        chars += total_chars(text for text in quoted if len(text) <= _QUOTED_WHOLE_CHARS)
        passages = chars_near_clues(text for text in quoted if len(text) > _QUOTED_WHOLE_CHARS)
        return chars // COUNTING_SPEED + observed_tokens + passages


class AssembledContext(NamedTuple):
    """A context, and its parts for a caller that arranges them itself."""

    context: Context
    stable_memory: str  # The blocks that do not depend on the query.
    query_memory: str  # The notes and the evidence that were found for the query.
    exchanges: list[Exchange]
    window_grows: bool  # Whether the next turn's last messages will begin as these do.


class Layout:
    def __init__(self, parts: ContextParts) -> None:
        self._parts = parts
        window, notes = parts.window, parts.notes
        self._rules = notes.rules if notes else None
        self._index = notes.index if notes else None
        self._notes = notes.for_query if notes else None
        self._profile = ProfileBlock(parts.profile.selection, window) if parts.profile else None
        self._observations = ObservationBlock(parts.observed.stream, window) if parts.observed else None
        quoted = [block.quoted for block in (self._profile, self._observations) if block]
        self._evidence = EvidenceBlock(parts.evidence, window, quoted) if parts.evidence else None

    def assemble(self, request: ContextRequest, budget: int, fences: Fences, read_at: datetime) -> AssembledContext:
        allocate(self._demands(), budget)
        parts, working_memory = self._parts, self._parts.working_memory
        stable = [
            self._rules,
            self._index,
            self._profile,
            self._observations,
            working_memory.block if working_memory else None,
        ]
        stable_blocks = [block for block in stable if block]
        query_blocks = [block for block in (self._notes, self._evidence) if block]
        sections = [block.section() for block in (*stable_blocks, *query_blocks)]
        if request.last_messages != 0:
            sections.append(parts.window.section())
        if working_memory and not request.read_only:
            sections.append(working_memory.tools_section())
        earlier, newest = parts.window.split()
        # Evidence changes with every query, so it goes after all that a provider's cache could keep. That
        # includes a window that only grows, but not one that slides.
        grows = bool(parts.observed) and request.last_messages is None
        stable_memory, query_memory = text_of(stable_blocks, fences), text_of(query_blocks, fences)
        query_messages = _system_messages(query_memory)
        middle = [*earlier, *query_messages] if grows else [*query_messages, *earlier]
        context = Context(
            messages=[*_system_messages(stable_memory), *middle, *newest],
            tools=working_memory.tools if working_memory else [],
            working_memory=working_memory.target if working_memory else None,
            sections=sections,
            tokens=sum(section.tokens for section in sections),
            max_tokens=budget,
            warnings=self._warnings() + _cut_warnings(sections),
            read_at=read_at,
        )
        return AssembledContext(context, stable_memory, query_memory, parts.window.exchanges, grows)

    def _demands(self) -> list[Demand]:
        """Returns each part's priority and share. A part is listed after those whose content it would repeat."""
        window = self._parts.window
        table: list[tuple[Part | None, int, int]] = [
            (window.newest, _ESSENTIAL, 25),
            (self._rules, _ESSENTIAL, 75),
            (self._parts.working_memory, _WHOLE, 100),
            (window.earlier, _FLEXIBLE, 20),
            (self._index, _FLEXIBLE, 10),
            (self._notes, _FLEXIBLE, 10),
            (self._profile, _FLEXIBLE, 25),
            (self._observations, _FLEXIBLE, 20),
            (self._evidence, _FLEXIBLE, 20),
        ]
        return [Demand(part, priority, share) for part, priority, share in table if part]

    def _warnings(self) -> list[str]:
        parts = self._parts
        parts_with_warnings = (parts.observed, parts.evidence, parts.notes, parts.window, parts.profile)
        return list(dict.fromkeys(warning for part in parts_with_warnings if part for warning in part.warnings))


def _system_messages(text: str) -> list[Json]:
    return [{"role": "system", "content": text}] if text else []


def _cut_warnings(sections: list[Section]) -> list[str]:
    cut = ", ".join(f"{section.cut} of {section.name}" for section in sections if section.cut)
    return [f"Not everything fitted. Cut: {cut}."] if cut else []
