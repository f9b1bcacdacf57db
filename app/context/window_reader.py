"""Reads as many of a conversation's last messages as a context wants."""

from contextlib import aclosing
from functools import partial

from app.context.continuation import Continuation
from app.context.exchanges import Exchange, ToolCallPairer
from app.context.history import MOST_MESSAGES, PAGE, History
from app.context.window import COUNTING_SPEED, EarlierTurns, NewestTurn, Window
from app.log.message import Message
from app.observations.observations import CurrentObservations
from app.offload import in_thread


async def read_window(
    history: History, count: int | None, observed: CurrentObservations | None, continuation: Continuation
) -> Window:
    """Reads the last `count` messages. With observations, it reads no more than they leave to be sent raw."""
    if count is None and not observed:
        count = continuation.default_messages
    collector, pairer = _WindowCollector(count, observed), ToolCallPairer()

    def offer_each(run: list[Message]) -> bool:
        """Returns whether the collector wants more after this run."""
        exchanges = (pairer.take(message) for message in run)
        return all(collector.offer(exchange) for exchange in exchanges if exchange)

    async with aclosing(history.newest_first(min(PAGE, count + 2) if count else PAGE)) as runs:
        async for run, chars in runs:
            if not await in_thread(chars // COUNTING_SPEED, partial(offer_each, run)):
                break
    window = collector.window(history.max_tokens)
    oldest = window.exchanges[0].sources[0] if window.exchanges else None
    if observed and count is None and oldest and not window.trimmed:
        # Messages with old times that are not yet observed lie behind observed ones, where the window ended.
        late = await history.before(oldest, observed.stream.active_seq)
        late_exchanges = [exchange for exchange in map(ToolCallPairer().take, late) if exchange]
        window.earlier.exchanges[:0] = reversed(late_exchanges)
        window.older_reason = "shown_elsewhere"
    window.unusable, window.older = await history.passed_over(oldest, window.seqs)
    window.unquoted_seqs, window.earlier.opens_on_user = continuation.unquoted_seqs, continuation.opens_on_user
    if pairer.unpaired:
        window.read_warnings.append(
            f"{pairer.unpaired} tool calls or results lack their other half, and were left out."
        )
    if history.hit_read_limit:
        window.read_warnings.append("The last messages are so long that older ones were not read.")
    return window


class _WindowCollector:
    """Takes exchanges, newest first, until it has enough."""

    def __init__(self, count: int | None, observed: CurrentObservations | None) -> None:
        self._messages_left = MOST_MESSAGES if count is None else count
        self._observed = observed
        self._tokens = 0
        self._taken: list[Exchange] = []
        self._question: Exchange | None = None
        self._trimmed = 0

    def offer(self, exchange: Exchange) -> bool:
        """Takes the exchange if it is wanted. Returns whether older ones are wanted too."""
        if self._taken and not self._lacks_question() and not self._has_room(exchange):
            return False
        self._taken.append(exchange)
        self._messages_left -= len(exchange.sources)
        if self._observed:
            self._tokens += exchange.tokens
        if exchange.role == "user" and not self._question:
            self._question = exchange
        return self._messages_left > 0 or self._lacks_question()

    def _lacks_question(self) -> bool:
        """Whether the newest turn has tool calls under way, and has not yet been taken back to its question."""
        return self._taken[0].calls_tools and not self._question

    def window(self, budget: int) -> Window:
        """Returns the window, in which the newest question and the newest exchange are always shown."""
        pinned = self._taken[:1]
        if self._question and self._question is not self._taken[0]:
            pinned.insert(0, self._question)
        others = [exchange for exchange in reversed(self._taken[1:]) if exchange is not self._question]
        asked_at = self._question.sources[0].order if self._question else None
        return Window(NewestTurn(pinned, budget), EarlierTurns(others, asked_at), self._trimmed)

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
