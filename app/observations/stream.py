"""The state of one observed conversation, or user, and the rules of what is due. Nothing here reads or writes.

A stream follows `seq`, not `ts`, so a message that arrives late with an old time is observed like any other.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple
from uuid import UUID, uuid4

from app.observations.observation import Observation, total_tokens

# A batch, and what activation leaves raw, are each this part of the threshold.
STEP = 0.2
MAX_BATCH_MESSAGES = 500


class Arrival(NamedTuple):
    seq: int
    ts: datetime
    tokens: int


@dataclass(frozen=True)
class ObservationBatch:
    first_seq: int
    last_seq: int
    last_ts: datetime
    source_tokens: int
    level: int = 0
    stamp: UUID = field(default_factory=uuid4)
    model: str | None = None
    observations: list[Observation] | None = None

    @property
    def tokens(self) -> int:
        return total_tokens(self.observations or [])

    def observation_id(self, index: int) -> str:
        return f"{self.stamp.hex[:12]}-{index}"

    @classmethod
    def over(cls, run: Sequence["ObservationBatch"]) -> "ObservationBatch":
        last_ts, level = max(each.last_ts for each in run), 1 + max(each.level for each in run)
        return cls(run[0].first_seq, run[-1].last_seq, last_ts, sum(each.source_tokens for each in run), level)


@dataclass(frozen=True)
class Stream:
    stamp: UUID
    planned_seq: int
    active_seq: int
    batches: list[ObservationBatch]  # In order, without those that a reflection covers.
    tail_tokens: int = 0  # Of the messages that are in no batch yet.

    def is_settled(self, batch: ObservationBatch) -> bool:
        """Whether its observations stand in for its messages."""
        return batch.observations is not None and batch.last_seq <= self.active_seq

    def is_observed(self, seq: int) -> bool:
        return any(each.first_seq <= seq <= each.last_seq and self.is_settled(each) for each in reversed(self.batches))

    @property
    def unobserved_tokens(self) -> int:
        return self.tail_tokens + sum(each.source_tokens for each in self.batches if not self.is_settled(each))

    def pending(self, buffering: bool) -> list[ObservationBatch]:
        empty = (each for each in self.batches if each.observations is None)
        return [each for each in empty if buffering or each.last_seq <= self.active_seq]

    def extended(self, arrivals: Sequence[Arrival], threshold: int) -> "Stream":
        """With a batch for each full step of the messages that are in none."""
        size, batches = STEP * threshold, list(self.batches)
        start = tokens = 0
        for at, arrival in enumerate(arrivals):
            tokens += arrival.tokens
            following = arrivals[at + 1].tokens if at + 1 < len(arrivals) else 0
            if tokens + following > size or at + 1 - start == MAX_BATCH_MESSAGES:
                last_ts = max(each.ts for each in arrivals[start : at + 1])
                batches.append(ObservationBatch(arrivals[start].seq, arrival.seq, last_ts, tokens))
                start, tokens = at + 1, 0
        planned = max(self.planned_seq, batches[-1].last_seq if batches else 0)
        return replace(self, batches=batches, planned_seq=planned, tail_tokens=tokens)

    def activated(self, threshold: int) -> "Stream":
        """Past the threshold, all but the newest step gives way. Each batch does so as soon as it is made."""
        waiting = [each for each in self.batches if each.last_seq > self.active_seq]
        raw, active_seq = self.tail_tokens + sum(each.source_tokens for each in waiting), self.active_seq
        if raw <= threshold:
            return self
        for batch in waiting:
            if raw - batch.source_tokens < STEP * threshold and raw <= threshold:
                break
            raw, active_seq = raw - batch.source_tokens, batch.last_seq
        return replace(self, active_seq=active_seq)

    def due_for_reflection(self, threshold: int, most_tokens: int) -> list[ObservationBatch]:
        """The oldest run of the level that weighs most, so that the oldest facts are not condensed every time."""
        settled = self.batches[: next((at for at, each in enumerate(self.batches) if not self.is_settled(each)), None)]
        if sum(each.tokens for each in settled) <= threshold:
            return []
        weights: Counter[int] = Counter()
        for batch in settled:
            weights[batch.level] += batch.tokens
        [(level, _)] = weights.most_common(1)
        run: list[ObservationBatch] = []
        for batch in settled[[each.level for each in settled].index(level) :]:
            run.append(batch)
            if sum(each.tokens for each in run) >= most_tokens and _count(run) > 1:
                break
        return run if _count(run) > 1 else []


def _count(run: Sequence[ObservationBatch]) -> int:
    return sum(len(each.observations or []) for each in run)
