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
from app.context.scratchpad import Scratchpad
from app.context.window import COUNTING_SPEED, Window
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
    scratchpad: Scratchpad | None
    notes: NoteBlocks | None
    found: FoundEvidence | None
    profile: ProfileView | None

    @property
    def effort(self) -> int:
        """How much work it is to fit and print it, as `in_thread` measures it."""
        blocks: list[Block] = [self.notes.rules, self.notes.index, self.notes.found] if self.notes else []
        blocks += [self.scratchpad.block] if self.scratchpad else []
        chars = sum(exchange.chars for exchange in self.window.exchanges)
        chars += total_chars(line.text for block in blocks for line in block.lines)
        chars += total_chars(mark.quote for mark in self.profile.selection.chosen) if self.profile else 0
        observed_tokens = sum(batch.tokens for batch in self.observed.stream.batches) if self.observed else 0
        quoted = [message.content for message in self.found.messages()] if self.found else []
        chars += total_chars(text for text in quoted if len(text) <= _QUOTED_WHOLE_CHARS)
        passages = chars_near_clues(text for text in quoted if len(text) > _QUOTED_WHOLE_CHARS)
        return chars // COUNTING_SPEED + observed_tokens + passages


class Assembled(NamedTuple):
    """A context, and its parts for a caller that arranges them itself."""

    context: Context
    stable_memory: str
    found_memory: str  # For this query.
    exchanges: list[Exchange]
    window_grows: bool  # Whether the next turn's last messages will begin as these do.


class Layout:
    def __init__(self, material: ContextParts) -> None:
        self._material = material
        window, notes = material.window, material.notes
        self._rules = notes.rules if notes else None
        self._index = notes.index if notes else None
        self._notes = notes.found if notes else None
        self._profile = ProfileBlock(material.profile.selection, window) if material.profile else None
        self._observations = ObservationBlock(material.observed.stream, window) if material.observed else None
        quoted = [block.quoted for block in (self._profile, self._observations) if block]
        self._evidence = EvidenceBlock(material.found, window, quoted) if material.found else None

    def assemble(self, request: ContextRequest, budget: int, fences: Fences, read_at: datetime) -> Assembled:
        allocate(self._demands(), budget)
        material, pad = self._material, self._material.scratchpad
        stable = [self._rules, self._index, self._profile, self._observations, pad.block if pad else None]
        stable_blocks, for_query = (list(filter(None, blocks)) for blocks in (stable, [self._notes, self._evidence]))
        sections = [block.section() for block in (*stable_blocks, *for_query)]
        sections += [material.window.section()] if request.last_messages != 0 else []
        sections += [pad.tools_section()] if pad and not request.read_only else []
        earlier, newest = material.window.split()
        # Evidence changes with every query, so it goes behind all that a provider's cache could keep. A window that
        # slides is not among that.
        grows = bool(material.observed) and request.last_messages is None
        stable_memory, found_memory = text_of(stable_blocks, fences), text_of(for_query, fences)
        found = _system_messages(found_memory)
        middle = [*earlier, *found] if grows else [*found, *earlier]
        context = Context(
            messages=[*_system_messages(stable_memory), *middle, *newest],
            tools=pad.tools if pad else [],
            working_memory=pad.target if pad else None,
            sections=sections,
            tokens=sum(section.tokens for section in sections),
            max_tokens=budget,
            warnings=self._warnings() + _cut_warnings(sections),
            read_at=read_at,
        )
        return Assembled(context, stable_memory, found_memory, material.window.exchanges, grows)

    def _demands(self) -> list[Demand]:
        """A part stands after those whose content it would otherwise repeat."""
        window = self._material.window
        table: list[tuple[Part | None, int, int]] = [
            (window.newest, _ESSENTIAL, 25),
            (self._rules, _ESSENTIAL, 75),
            (self._material.scratchpad, _WHOLE, 100),
            (window.earlier, _FLEXIBLE, 20),
            (self._index, _FLEXIBLE, 10),
            (self._notes, _FLEXIBLE, 10),
            (self._profile, _FLEXIBLE, 25),
            (self._observations, _FLEXIBLE, 20),
            (self._evidence, _FLEXIBLE, 20),
        ]
        return [Demand(part, priority, share) for part, priority, share in table if part]

    def _warnings(self) -> list[str]:
        material = self._material
        parts = (material.observed, material.found, material.notes, material.window, material.profile)
        return list(dict.fromkeys(warning for part in parts if part for warning in part.warnings))


def _system_messages(text: str) -> list[Json]:
    return [{"role": "system", "content": text}] if text else []


def _cut_warnings(sections: list[Section]) -> list[str]:
    cut = ", ".join(f"{section.cut} of {section.name}" for section in sections if section.cut)
    return [f"Not everything fitted. Cut: {cut}."] if cut else []
