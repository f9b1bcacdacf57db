"""The log from above: its users, a user's conversations, and activity over time."""

from datetime import datetime, timedelta

from app.access.grant import current_grant
from app.db.cursors import Cursors
from app.db.pool import Database, Params
from app.log.schemas import (
    Activity,
    ActivityQuery,
    Bucket,
    ConversationSummary,
    Page,
    PageQuery,
    UserSummary,
)
from app.log.users import user_state
from app.log.visibility import Filter, TimeRange, Visibility


class Summaries:
    def __init__(self, db: Database, cursors: Cursors) -> None:
        self._db = db
        self._cursors = cursors

    async def activity(self, user_id: str, query: ActivityQuery) -> Activity:
        times = TimeRange(since=query.since, until=query.until)
        visible, params = (
            Visibility(user_id).narrowed(Filter(conversation_id=query.conversation_id, time_range=times)),
            Params(),
        )
        source = f"FROM quoth.messages m WHERE {visible.on_messages(params)}"
        [(first, last)] = await self._db.fetch(f"SELECT min(ts), max(ts) {source}", *params)
        if first is None:
            return Activity(items=[])
        width = max((last - first) / query.buckets, timedelta(seconds=1))
        starts = [first + at * width for at in range(min(query.buckets, 1 + (last - first) // width))]
        sql = f"SELECT width_bucket(ts, {params(starts)}::timestamptz[]), count(*) {source} GROUP BY 1"
        counts = {row[0]: row[1] for row in await self._db.fetch(sql, *params)}
        spans = enumerate(zip(starts, [*starts[1:], query.until], strict=True), 1)
        return Activity(
            items=[Bucket(since=since, until=until, messages=counts.get(at, 0)) for at, (since, until) in spans]
        )

    async def users(self, query: PageQuery) -> Page[UserSummary]:
        """A key that is bound to a user is shown no other."""
        params = Params([self._cursors.open("users", query.cursor) if query.cursor else "", query.page_size + 1])
        own = current_grant().user_id
        only_own = "" if own is None else f"AND user_id = {params(own)}"
        rows = await self._db.fetch(
            f"""SELECT user_id, message_count AS messages, created_at FROM quoth.users
            WHERE user_id > $1 {only_own} ORDER BY user_id LIMIT $2""",
            *params,
        )
        items = [UserSummary(**row) for row in rows[: query.page_size]]
        cursor = self._cursors.seal("users", items[-1].user_id) if len(rows) > len(items) else None
        return Page(items=items, next_cursor=cursor)

    async def conversations(self, user_id: str, query: PageQuery) -> Page[ConversationSummary]:
        """The most recently active first. The cursor freezes `seq`, so new messages cannot reorder pages."""
        user = await user_state(self._db, user_id)
        scope = ["conversations", user.epoch, user_id]
        frozen, ts, name = self._cursors.open(scope, query.cursor) if query.cursor else (user.last_seq, None, "")
        rows = await self._db.fetch(
            """
            SELECT conversation_id, count(*) AS messages, min(ts) AS first_ts, max(ts) AS last_ts
            FROM quoth.messages WHERE user_id = $1 AND seq <= $2 AND conversation_id IS NOT NULL
            GROUP BY conversation_id HAVING $3::timestamptz IS NULL OR (max(ts), conversation_id) < ($3, $4)
            ORDER BY last_ts DESC, conversation_id DESC LIMIT $5
            """,
            user_id,
            frozen,
            ts and datetime.fromisoformat(ts),
            name,
            query.page_size + 1,
        )
        items = [ConversationSummary(**row) for row in rows[: query.page_size]]
        if len(rows) == len(items):
            return Page(items=items, next_cursor=None)
        position = [frozen, items[-1].last_ts.isoformat(), items[-1].conversation_id]
        return Page(items=items, next_cursor=self._cursors.seal(scope, position))
