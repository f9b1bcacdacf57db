"""The state of one observed conversation, or user, and the rules of what is due. Nothing here reads or writes.

A stream follows `seq`, not `ts`, so a message that arrives late with an old time is observed like any other.

Its messages are divided into observation batches, which this package calls batches for short. A batch is first
planned, then observed, and is active once its observations may replace its messages in a prompt. Messages that are
not replaced are raw.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple
from uuid import UUID, uuid4

from app.observations.observation import Observation, total_tokens

# The size of a batch, as a part of the threshold of unobserved tokens. Activation leaves about as much raw.
STEP = 0.2
MAX_BATCH_MESSAGES = 500


class Arrival(NamedTuple):
    """A message that is in no batch yet, with its estimated size."""

    seq: int
    ts: datetime
    tokens: int


@dataclass(frozen=True)
class ObservationBatch:
    first_seq: int
    last_seq: int
    last_ts: datetime
    source_tokens: int
    level: int = 0  # A reflection is one level above the highest batch that it covers.
    stamp: UUID = field(default_factory=uuid4)  # It changes when the observations are invalidated.
    model: str | None = None  # None for a digest.
    observations: list[Observation] | None = None  # None until they are made.

    @property
    def tokens(self) -> int:
        return total_tokens(self.observations or [])

    def observation_id(self, index: int) -> str:
        return f"{self.stamp.hex[:12]}-{index}"

    @classmethod
    def covering(cls, run: Sequence["ObservationBatch"]) -> "ObservationBatch":
        """The batch for a reflection on these consecutive batches, as yet without observations."""
        return cls(
            first_seq=run[0].first_seq,
            last_seq=run[-1].last_seq,
            last_ts=max(batch.last_ts for batch in run),
            source_tokens=sum(batch.source_tokens for batch in run),
            level=1 + max(batch.level for batch in run),
        )


@dataclass(frozen=True)
class Stream:
    stamp: UUID  # It changes with each plan that is saved.
    planned_seq: int  # The last message that is in a batch.
    active_seq: int  # The last message of the active batches.
    batches: list[ObservationBatch]  # In order, without those that a reflection covers.
    tail_tokens: int = 0  # Of the messages that are in no batch yet.

    def is_settled(self, batch: ObservationBatch) -> bool:
        """Whether its observations stand in for its messages."""
        return batch.observations is not None and batch.last_seq <= self.active_seq

    def is_observed(self, seq: int) -> bool:
        return any(
            batch.first_seq <= seq <= batch.last_seq and self.is_settled(batch) for batch in reversed(self.batches)
        )

    @property
    def unobserved_tokens(self) -> int:
        return self.tail_tokens + sum(batch.source_tokens for batch in self.batches if not self.is_settled(batch))

    def pending(self, buffering: bool) -> list[ObservationBatch]:
        """The batches that are due to be observed. With `buffering`, a batch is due even before it is active."""
        empty = (batch for batch in self.batches if batch.observations is None)
        return [batch for batch in empty if buffering or batch.last_seq <= self.active_seq]

    def extended(self, arrivals: Sequence[Arrival], threshold: int) -> "Stream":
        """The stream with the arrivals divided into new batches. Those that do not fill one are left as its tail."""
        size, batches = STEP * threshold, list(self.batches)
        start = tokens = 0
        for index, arrival in enumerate(arrivals):
            tokens += arrival.tokens
            following = arrivals[index + 1].tokens if index + 1 < len(arrivals) else 0
            if tokens + following > size or index + 1 - start == MAX_BATCH_MESSAGES:
                last_ts = max(member.ts for member in arrivals[start : index + 1])
                batches.append(ObservationBatch(arrivals[start].seq, arrival.seq, last_ts, tokens))
                start, tokens = index + 1, 0
        planned = max(self.planned_seq, batches[-1].last_seq if batches else 0)
        return replace(self, batches=batches, planned_seq=planned, tail_tokens=tokens)

    def activated(self, threshold: int) -> "Stream":
        """The stream with older batches made active, if its raw messages pass the threshold.

        About the newest `STEP` of the threshold stays raw. An active batch replaces its messages as soon as its
        observations are made.
        """
        waiting = [batch for batch in self.batches if batch.last_seq > self.active_seq]
        raw_tokens, active_seq = self.tail_tokens + sum(batch.source_tokens for batch in waiting), self.active_seq
        if raw_tokens <= threshold:
            return self
        for batch in waiting:
            if raw_tokens - batch.source_tokens < STEP * threshold and raw_tokens <= threshold:
                break
            raw_tokens, active_seq = raw_tokens - batch.source_tokens, batch.last_seq
        return replace(self, active_seq=active_seq)

    def due_for_reflection(self, threshold: int, most_tokens: int) -> list[ObservationBatch]:
        """The run of batches to reflect on, which is empty until their observations pass the threshold.

        It starts at the oldest batch of the level with most tokens, so that the oldest facts are not condensed every
        time, and ends once it holds `most_tokens`.
        """
        settled = list(takewhile(self.is_settled, self.batches))
        if sum(batch.tokens for batch in settled) <= threshold:
            return []
        tokens_by_level: Counter[int] = Counter()
        for batch in settled:
            tokens_by_level[batch.level] += batch.tokens
        [(level, _)] = tokens_by_level.most_common(1)
        start = [batch.level for batch in settled].index(level)
        run: list[ObservationBatch] = []
        for batch in settled[start:]:
            run.append(batch)
            if sum(member.tokens for member in run) >= most_tokens and _observation_count(run) > 1:
                break
        return run if _observation_count(run) > 1 else []


def _observation_count(run: Sequence[ObservationBatch]) -> int:
    return sum(len(batch.observations or []) for batch in run)
