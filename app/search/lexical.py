"""Keyword search, a page at a time."""

from itertools import takewhile

from app.db.cursors import Cursors
from app.db.pool import Database
from app.log.loading import SMALL_BYTES, by_seq, first_page, load, load_whole, rows_by_seq
from app.log.message import Message
from app.log.users import user_state
from app.log.visibility import Visibility
from app.offload import in_thread
from app.search import bm25
from app.search.passages import Clues, chars_near_clues, snippets
from app.search.query import LexicalQuery, parse_query
from app.search.schemas import Highlight, LexicalRequest, LexicalResult, Score

MOST_COUNTED = 500


class LexicalSearch:
    def __init__(self, db: Database, cursors: Cursors) -> None:
        self._db = db
        self._cursors = cursors

    async def search(self, visible: Visibility, request: LexicalRequest) -> LexicalResult:
        query = await _parsed(request.query_text, match_all=request.match == "all")
        user = await user_state(self._db, visible.user_id)
        scope = ["lexical", user.epoch, visible.identity(), request.query_text, request.match]
        if request.cursor:
            # The first page's statistics hold for all pages, so later writes cannot reorder them.
            frozen, after = self._cursors.open(scope, request.cursor)
            stats = bm25.Statistics(*frozen)
        else:
            stats, after = await bm25.statistics(self._db, visible, user), None
        matches, stats = await bm25.best_matches(self._db, visible, query, stats, request.page_size + 1, after)
        page, messages = await self._page(visible, matches[: request.page_size], request.wants_attachments)
        hits = _with_clues(page, messages, stats.weights(query.terms))
        has_more = len(matches) > len(page)
        scores = {match.seq: match.score for match in page}
        return LexicalResult(
            items=[message for message, _ in hits],
            next_cursor=self._cursors.seal(scope, [stats, [page[-1].points, page[-1].seq]]) if has_more else None,
            scores=[Score(message_id=message.message_id, score=scores[message.seq]) for message, _ in hits],
            highlights=await in_thread(_effort(hits), lambda: _highlights(hits)),
            warnings=visible.warnings,
        )

    async def best(self, visible: Visibility, text: str, limit: int) -> tuple[list[tuple[Message, Clues]], int]:
        """The best hits, and how many messages match, up to `MOST_COUNTED`."""
        query = await _parsed(text)
        stats = await bm25.statistics(self._db, visible, await user_state(self._db, visible.user_id))
        matches, stats = await bm25.best_matches(self._db, visible, query, stats, MOST_COUNTED)
        messages = await by_seq(self._db, visible.user_id, [match.seq for match in matches[:limit]])
        return _with_clues(matches[:limit], messages, stats.weights(query.terms)), len(matches)

    async def _page(
        self, visible: Visibility, matches: list[bm25.LexicalMatch], with_attachments: bool
    ) -> tuple[list[bm25.LexicalMatch], dict[int, Message]]:
        """The first matches, as far as their messages fit in one reply."""
        rows = await rows_by_seq(self._db, visible.user_id, [match.seq for match in matches])
        fitting = first_page(rows, with_attachments)
        beyond = {row["seq"] for row in rows[len(fitting) :]}
        messages = await (load_whole if with_attachments else load)(self._db, fitting)
        page = list(takewhile(lambda match: match.seq not in beyond, matches))
        return page, {message.seq: message for message in messages}


async def _parsed(text: str, match_all: bool = False) -> LexicalQuery:
    return await in_thread(len(text), lambda: parse_query(text, match_all))


def _with_clues(
    matches: list[bm25.LexicalMatch], messages: dict[int, Message], weights: dict[str, float]
) -> list[tuple[Message, Clues]]:
    return [(messages[match.seq], Clues(weights, match.span)) for match in matches if match.seq in messages]


def _effort(hits: list[tuple[Message, Clues]]) -> int:
    """About how many characters must be read to highlight these hits."""
    attached = sum(message.unread_bytes or SMALL_BYTES for message, _ in hits if message.extra)
    return chars_near_clues(message.content for message, _ in hits) + attached


def _highlights(hits: list[tuple[Message, Clues]]) -> list[Highlight]:
    return [
        Highlight(message_id=message.message_id, snippets=snippets(_searched_text(message), clues))
        for message, clues in hits
    ]


def _searched_text(message: Message) -> str:
    return f"{message.content}\n{tool_text}" if (tool_text := message.tool_text) else message.content
