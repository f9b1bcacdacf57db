"""Finds the evidence for a context's query."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain

from app.context.schemas import ContextRequest, RecallOptions
from app.db.budget import ReadBudget
from app.log.message import Message
from app.log.read import MessageReader
from app.log.schemas import NeighborsQuery
from app.log.visibility import Visibility
from app.models.kinds import Kind
from app.recall.selection import ChosenHit, select
from app.search.ranking.followups import earlier_turns
from app.search.ranking.ranker import Ranker

_MOST_BY_DEFAULT = 20
# A context cannot be asked again, so it takes lines with a far smaller chance than a view does.
_LENIENCE = 5
# The best hits are often among the last messages, so more are ranked than are wanted.
_SPARE_HITS = 40
_READS_AT_ONCE = 4


@dataclass
class FoundEvidence:
    visible: Visibility
    options: RecallOptions
    chosen: list[ChosenHit]  # The best first.
    unlikely: list[str]  # The ids of further hits.
    warnings: list[str]
    neighbours: dict[int, list[Message]] = field(default_factory=dict)  # By the seq of their hit.

    def best(self, raw: Collection[int]) -> list[ChosenHit]:
        """As many as are wanted of those that are not sent raw."""
        return [each for each in self.chosen if each.hit.message.seq not in raw][
            : self.options.top_k or _MOST_BY_DEFAULT
        ]

    def messages(self) -> list[Message]:
        return [*(each.hit.message for each in self.best(())), *chain.from_iterable(self.neighbours.values())]


class EvidenceFinder:
    def __init__(self, reader: MessageReader, ranker: Ranker) -> None:
        self._reader = reader
        self._ranker = ranker

    async def find(self, visible: Visibility, request: ContextRequest, options: RecallOptions) -> FoundEvidence:
        earlier = await earlier_turns(self._reader, visible.user_id, request.conversation_id, request.as_of)
        limit = (options.top_k or _MOST_BY_DEFAULT) + max(_SPARE_HITS, min(150, request.last_messages or 0))
        ranking = await self._ranker.rank(visible, request.query or "", limit, request.present(), earlier)
        # Trivia and tasks need the user's past far less often than they resemble it.
        lenience = 1 if ranking.question.kind(Kind.GENERAL) > 0.5 else _LENIENCE
        likely = await select(self._ranker, ranking, limit, lenience)
        by_seq = {each.hit.message.seq: each for each in likely}
        if options.top_k is None:
            unlikely = [hit.message.message_id for hit in ranking.hits if hit.message.seq not in by_seq]
            return FoundEvidence(visible, options, likely, unlikely, ranking.warnings)
        ranked = [by_seq.get(hit.message.seq) or ChosenHit(hit, "weak", leads=False) for hit in ranking.hits]
        return FoundEvidence(visible, options, ranked, [], ranking.warnings)

    async def add_neighbours(self, found: FoundEvidence, raw: Collection[int]) -> None:
        wanted = [(each.hit.message, reach) for each in found.best(raw) if (reach := _reach(each, found.options))]
        budget = ReadBudget()
        # A few at a time, so that one request does not take the whole pool.
        for some in (wanted[at : at + _READS_AT_ONCE] for at in range(0, len(wanted), _READS_AT_ONCE)):
            runs = await asyncio.gather(*(self._reader.around(found.visible, *each, budget) for each in some))
            found.neighbours |= {message.seq: run for (message, _), run in zip(some, runs, strict=True)}


def _reach(chosen: ChosenHit, options: RecallOptions) -> NeighborsQuery | None:
    """Unless the caller says how much, a weak hit comes alone, or with the question that it answers in a word."""
    before, after = options.message_range.before, options.message_range.after
    if options.top_k is None and "message_range" not in options.model_fields_set and chosen.match == "weak":
        before, after = int(bool(chosen.hit.answers_seq)), 0
    return NeighborsQuery(before=before, after=after, scope="conversation") if before or after else None
