"""Keyword search, a page at a time."""

from app.db.cursors import Cursors
from app.db.pool import Database
from app.log.message import Message, by_seq
from app.log.users import user_state
from app.log.visibility import Visibility
from app.search import bm25
from app.search.passages import Clues, snippets
from app.search.query import LexicalQuery, parse_query
from app.search.schemas import Highlight, LexicalRequest, LexicalResult, Score
from app.threads import in_thread_if_long


class LexicalSearch:
    def __init__(self, db: Database, cursors: Cursors) -> None:
        self._db = db
        self._cursors = cursors

    async def search(self, visible: Visibility, request: LexicalRequest) -> LexicalResult:
        query = parse_query(request.query_text, match_all=request.match == "all")
        user = await user_state(self._db, visible.user_id)
        scope = ["lexical", user.epoch, visible.identity(), request.query_text, request.match]
        if request.cursor:
            # The first page's statistics hold for all pages, so later writes cannot reorder them.
            frozen, after = self._cursors.open(scope, request.cursor)
            stats = bm25.Statistics(*frozen)
        else:
            stats, after = await bm25.statistics(self._db, visible, user), None
        found, stats = await bm25.best_matches(self._db, visible, query, stats, request.page_size + 1, after)
        page = found[: request.page_size]
        hits = await self._with_messages(visible, page, stats.weights(query.terms))
        more = len(found) > len(page)
        scores = {match.seq: match.score for match in page}
        return LexicalResult(
            items=[message for message, _ in hits],
            next_cursor=self._cursors.seal(scope, [stats, [page[-1].points, page[-1].seq]]) if more else None,
            scores=[Score(message_id=message.message_id, score=scores[message.seq]) for message, _ in hits],
            highlights=await in_thread_if_long((each.content for each, _ in hits), lambda: _highlights(hits)),
            warnings=visible.warnings,
        )

    async def best(self, visible: Visibility, query: LexicalQuery, limit: int) -> list[tuple[Message, Clues]]:
        stats = await bm25.statistics(self._db, visible, await user_state(self._db, visible.user_id))
        found, stats = await bm25.best_matches(self._db, visible, query, stats, limit)
        return await self._with_messages(visible, found, stats.weights(query.terms))

    async def _with_messages(
        self, visible: Visibility, matches: list[bm25.LexicalMatch], weights: dict[str, float]
    ) -> list[tuple[Message, Clues]]:
        messages = await by_seq(self._db, visible.user_id, [match.seq for match in matches])
        return [(messages[match.seq], Clues(weights, match.span)) for match in matches if match.seq in messages]


def _highlights(hits: list[tuple[Message, Clues]]) -> list[Highlight]:
    return [Highlight(message_id=each.message_id, snippets=snippets(each.content, clues)) for each, clues in hits]
