"""The last messages of a conversation in a prompt, and which of them fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from app.context.exchanges import Exchange, cut_to, shortened
from app.context.history import OlderMessages
from app.context.omissions import Omissions
from app.context.schemas import Reason, Section
from app.errors import InvalidArgument
from app.log.message import Order
from app.models.chat import Json

# Counting tokens is about this many times as quick as the analysis by which `in_thread` measures work.
COUNTING_SPEED = 4


class NewestTurn:
    """The newest turn's exchanges, which are shortened if need be, and never dropped."""

    def __init__(self, exchanges: list[Exchange], budget: int) -> None:
        self.exchanges = self.shown = exchanges
        self._budget = budget

    def wanted(self, most: int) -> int:
        return _tokens_up_to(self.exchanges, most)

    def fit(self, room: int) -> int:
        """Shows the turn whole if it fits. Otherwise it is shortened, if possible to half of the room."""
        self.shown = self.exchanges
        if self.exchanges and self.wanted(room + 1) > room:
            self.shown = shortened(self.exchanges, room // 2) or shortened(self.exchanges, room) or self._shortest()
        return tokens_of(self.shown)

    def _shortest(self) -> list[Exchange]:
        if tokens_of(shortest := cut_to(self.exchanges, 0)) > self._budget:
            raise InvalidArgument("max_tokens: is too few for the newest turn, even shortened")
        return shortest


class EarlierTurns:
    """The exchanges before the newest turn. The latest that fit are shown, with no gap among them."""

    def __init__(self, exchanges: list[Exchange], asked_at: Order | None = None) -> None:
        """`asked_at` is where the newest question lies, which is shown in any case."""
        self.exchanges = self.shown = exchanges
        self.before_opening: list[Exchange] = []
        self.opens_on_user = False
        self._asked_at = asked_at

    def wanted(self, most: int) -> int:
        return _tokens_up_to(self.exchanges, most)

    def fit(self, room: int) -> int:
        first = len(self.exchanges)
        while first and self.exchanges[first - 1].fits(room):
            first -= 1
            room -= self.exchanges[first].tokens
        fitting = self.exchanges[first:]
        self.before_opening = self._before_opening(fitting)
        self.shown = fitting[len(self.before_opening) :]
        return tokens_of(self.shown)

    def _before_opening(self, fitting: list[Exchange]) -> list[Exchange]:
        """Returns the leading exchanges to drop, so that the prompt opens on a message of the user's.

        That is done if the caller asks, or if they include a tool call, which Gemini refuses there.
        """
        if not (asked_at := self._asked_at):
            return []
        leading = list(
            takewhile(lambda exchange: exchange.role != "user" and exchange.sources[0].order < asked_at, fitting)
        )
        return leading if self.opens_on_user or any(exchange.calls_tools for exchange in leading) else []

    @property
    def cut(self) -> list[Exchange]:
        return self.exchanges[: len(self.exchanges) - len(self.shown) - len(self.before_opening)]


@dataclass
class Window:
    """The last messages, as exchanges with the oldest first."""

    newest: NewestTurn = field(default_factory=lambda: NewestTurn([], 0))
    earlier: EarlierTurns = field(default_factory=lambda: EarlierTurns([]))
    trimmed: int = 0  # Messages that are not yet observed, and too many to send raw.
    unusable: list[str] = field(default_factory=list)  # Ids of empty messages, and of halves of tool calls.
    older: OlderMessages = field(default_factory=lambda: OlderMessages([], 0))
    older_reason: Reason = "limit"
    read_warnings: list[str] = field(default_factory=list)
    unquoted_seqs: frozenset[int] = frozenset()

    @property
    def exchanges(self) -> list[Exchange]:
        return sorted([*self.earlier.shown, *self.newest.shown], key=lambda exchange: exchange.sources[0].order)

    @property
    def seqs(self) -> set[int]:
        """The seqs of the messages that are sent raw, which no other section needs to quote."""
        shown = (*self.earlier.shown, *self.newest.shown)
        return {message.seq for exchange in shown for message in exchange.sources} | self.unquoted_seqs

    @property
    def warnings(self) -> list[str]:
        if any(exchange.is_shortened for exchange in self.newest.shown):
            return [*self.read_warnings, "The newest turn did not fit in max_tokens, so its middle was left out."]
        return self.read_warnings

    def split(self) -> tuple[list[Json], list[Json]]:
        """The chat messages before the newest turn, and from it on."""
        exchanges, newest = self.exchanges, self.newest.shown
        turn_start = next(index for index, exchange in enumerate(exchanges) if exchange is newest[0]) if newest else 0
        return _chat(exchanges[:turn_start]), _chat(exchanges[turn_start:])

    def section(self) -> Section:
        ids, cut_ids, omissions = _ids(self.exchanges), _ids(self.earlier.cut)[::-1], Omissions()
        omissions.add("budget", cut_ids)
        omissions.add("unusable", [*self.unusable, *_ids(self.earlier.before_opening)])
        omissions.add(self.older_reason, self.older.ids, self.older.total)
        cut = len(cut_ids) + self.trimmed + sum(exchange.is_shortened for exchange in self.newest.shown)
        return omissions.section("last_messages", tokens_of(self.exchanges), len(ids), cut, ids)


def tokens_of(exchanges: Sequence[Exchange]) -> int:
    return sum(exchange.tokens for exchange in exchanges)


def _tokens_up_to(exchanges: Sequence[Exchange], most: int) -> int:
    tokens = 0
    for exchange in reversed(exchanges):
        if not exchange.fits(most - tokens):
            return most
        tokens += exchange.tokens
    return tokens


def _ids(exchanges: Sequence[Exchange]) -> list[str]:
    return [message.message_id for exchange in exchanges for message in exchange.sources]


def _chat(exchanges: Sequence[Exchange]) -> list[Json]:
    return [message for exchange in exchanges for message in exchange.chat]
