"""The last messages of a conversation: reading those that are wanted, and keeping those that fit."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from app.context.exchanges import Exchange, Pairer, cut_to, shortened
from app.context.history import MOST_MESSAGES, PAGE, History
from app.context.schemas import Section
from app.errors import InvalidArgument
from app.log.message import Message
from app.models.chat import Json
from app.observations.observations import Observed
from app.offload import in_thread

DEFAULT_MESSAGES = 10
# Counting tokens is about this many times as quick as the analysis by which `in_thread` measures work.
COUNTING_SPEED = 4


@dataclass
class Window:
    """Exchanges, oldest first. Those of the newest turn are pinned: they are shortened, and never dropped."""

    pinned: list[Exchange] = field(default_factory=list)
    others: list[Exchange] = field(default_factory=list)
    cut: int = 0
    warnings: list[str] = field(default_factory=list)

    @property
    def exchanges(self) -> list[Exchange]:
        return sorted([*self.others, *self.pinned], key=lambda each: each.sources[0].order)

    @property
    def seqs(self) -> set[int]:
        return {message.seq for each in (*self.others, *self.pinned) for message in each.sources}

    def least_tokens(self, most: int) -> int:
        """What the newest turn needs, up to `most`, or more if it cannot be made that short."""
        most = max(most, tokens_of(cut_to(self.pinned, 0)))
        return min(most, tokens_of(self.pinned)) if all(each.fits(most) for each in self.pinned) else most

    def fit_pinned(self, room: int, spare: int) -> int:
        """Returns their tokens. If they must be shortened anyway, they leave `spare` for other parts."""
        if not (all(each.fits(room) for each in self.pinned) and tokens_of(self.pinned) <= room):
            fitted = shortened(self.pinned, room - spare) or shortened(self.pinned, room)
            if not fitted:
                raise InvalidArgument("max_tokens: is too few for the newest turn, even shortened")
            self.pinned = fitted
            self.cut += sum(each.is_shortened for each in fitted)
            self.warnings.append("The newest turn did not fit in max_tokens, so its middle was left out.")
        return tokens_of(self.pinned)

    def fit_others(self, room: int) -> int:
        """Keeps the newest that fit, with no gap among them. Returns their tokens."""
        kept: list[Exchange] = []
        for each in reversed(self.others):
            if not each.fits(room):
                break
            kept.append(each)
            room -= each.tokens
        self.cut += sum(len(each.sources) for each in self.others[: len(self.others) - len(kept)])
        self.others = kept[::-1]
        return tokens_of(kept)

    def split(self) -> tuple[list[Json], list[Json]]:
        """The chat messages before the newest turn, and from it on."""
        exchanges = self.exchanges
        at = next((at for at, each in enumerate(exchanges) if each is self.pinned[0]), 0) if self.pinned else 0
        return _chat(exchanges[:at]), _chat(exchanges[at:])

    def section(self) -> Section:
        ids = [message.message_id for each in self.exchanges for message in each.sources]
        return Section(name="last_messages", tokens=tokens_of(self.exchanges), included=len(ids), cut=self.cut, ids=ids)


def tokens_of(exchanges: Sequence[Exchange]) -> int:
    return sum(each.tokens for each in exchanges)


async def read_window(history: History, count: int | None, observed: Observed | None) -> Window:
    """The last `count` messages, and with observations no more than they leave raw."""
    if count is None and not observed:
        count = DEFAULT_MESSAGES
    wanted, pairer = _Wanted(count, observed), Pairer()

    def offer_each(run: list[Message]) -> bool:
        return all(map(wanted.offer, filter(None, map(pairer.take, run))))

    async with aclosing(history.newest_first(min(PAGE, count + 2) if count else PAGE)) as runs:
        async for run, chars in runs:
            if not await in_thread(chars // COUNTING_SPEED, partial(offer_each, run)):
                break
    window = wanted.window()
    if observed and count is None and window.pinned and not window.cut:
        # Messages with old times that are not yet observed lie behind observed ones, where the window ended.
        late = await history.before(window.exchanges[0].sources[0], observed.stream.active_seq)
        window.others[:0] = list(filter(None, map(Pairer().take, late)))[::-1]
    if pairer.unpaired:
        window.warnings.append(f"{pairer.unpaired} tool calls or results lack their other half, and were left out.")
    if history.is_spent:
        window.warnings.append("The last messages are so long that older ones were not read.")
    return window


class _Wanted:
    """Takes exchanges, newest first, until it has enough."""

    def __init__(self, count: int | None, observed: Observed | None) -> None:
        self._messages_left = MOST_MESSAGES if count is None else count
        self._observed = observed
        self._tokens = 0
        self._taken: list[Exchange] = []
        self._question: Exchange | None = None
        self._trimmed = 0

    def offer(self, exchange: Exchange) -> bool:
        """Whether to go on."""
        # In the middle of a turn's tool calls, all of that turn is wanted, back to its question.
        in_a_turn = bool(self._taken) and len(self._taken[0].sources) > 1 and not self._question
        if self._taken and not in_a_turn and not self._has_room(exchange):
            return False
        self._taken.append(exchange)
        self._messages_left -= len(exchange.sources)
        self._tokens += exchange.tokens if self._observed else 0
        if exchange.role == "user" and not self._question:
            self._question = exchange
        return self._messages_left > 0 or (len(self._taken[0].sources) > 1 and not self._question)

    def window(self) -> Window:
        pinned = [each for each in (self._question, *self._taken[:1]) if each]
        pinned = pinned[:1] if len(pinned) == 2 and pinned[0] is pinned[1] else pinned
        others = [each for each in reversed(self._taken[1:]) if each is not self._question]
        return Window(pinned, others, self._trimmed)

    def _has_room(self, exchange: Exchange) -> bool:
        if len(exchange.sources) > self._messages_left:
            return False
        if not (observed := self._observed):
            return True
        if observed.stream.is_observed(exchange.sources[0].seq):
            return exchange.fits(observed.least_raw - self._tokens)
        if not (fits := exchange.fits(observed.most_raw - self._tokens)):
            self._trimmed = len(exchange.sources)
        return fits


def _chat(exchanges: Sequence[Exchange]) -> list[Json]:
    return [message for each in exchanges for message in each.chat]
