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

    def best(self, raw_seqs: Collection[int]) -> list[ChosenHit]:
        """Returns as many of the best hits as are wanted, without those that the window sends raw."""
        not_raw = [choice for choice in self.chosen if choice.hit.message.seq not in raw_seqs]
        return not_raw[: self.options.top_k or _MOST_BY_DEFAULT]

    def messages(self) -> list[Message]:
        return [*(choice.hit.message for choice in self.best(())), *chain.from_iterable(self.neighbours.values())]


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
        by_seq = {choice.hit.message.seq: choice for choice in likely}
        if options.top_k is None:
            unlikely = [hit.message.message_id for hit in ranking.hits if hit.message.seq not in by_seq]
            return FoundEvidence(visible, options, likely, unlikely, ranking.warnings)
        ranked = [by_seq.get(hit.message.seq) or ChosenHit(hit, "weak", leads=False) for hit in ranking.hits]
        return FoundEvidence(visible, options, ranked, [], ranking.warnings)

    async def add_neighbours(self, evidence: FoundEvidence, raw_seqs: Collection[int]) -> None:
        reaches = [(choice.hit.message, _reach(choice, evidence.options)) for choice in evidence.best(raw_seqs)]
        wanted = [(message, reach) for message, reach in reaches if reach]
        budget = ReadBudget()
        # A few at a time, so that one request does not take the whole pool.
        for start in range(0, len(wanted), _READS_AT_ONCE):
            group = wanted[start : start + _READS_AT_ONCE]
            runs = await asyncio.gather(
                *(self._reader.around(evidence.visible, message, reach, budget) for message, reach in group)
            )
            evidence.neighbours |= {message.seq: run for (message, _), run in zip(group, runs, strict=True)}


def _reach(chosen: ChosenHit, options: RecallOptions) -> NeighborsQuery | None:
    """Returns which neighbours of a hit to read, or None for none.

    Unless the caller says how many, a weak hit comes alone, or with the question that it answers in a word.
    """
    before, after = options.message_range.before, options.message_range.after
    if options.top_k is None and "message_range" not in options.model_fields_set and chosen.match == "weak":
        before, after = (1 if chosen.hit.answers_seq else 0), 0
    return NeighborsQuery(before=before, after=after, scope="conversation") if before or after else None
