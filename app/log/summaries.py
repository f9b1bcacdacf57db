"""The log from above: its users, a user's conversations, and activity over time."""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from app.access.authorised import AuthorisedId
from app.access.grant import OPERATOR, Grant
from app.db.cursors import Cursors
from app.db.pool import Database, Params
from app.log.erasures import WHOLE_USER, Erasures, ErasureTarget
from app.log.outline import Outline, read_outline
from app.log.schemas import (
    Activity,
    ActivityQuery,
    Bucket,
    Conversation,
    ConversationSummary,
    Page,
    PageQuery,
    UserQuery,
    UserSummary,
)
from app.log.users import user_state
from app.log.visibility import Filter, TimeRange, Visibility

# Ids sort by code point, and none is longer than this. A range can use the index in a prepared statement, unlike LIKE.
_AFTER_ANY_ID = chr(0x10FFFF) * 320


class Summaries:
    def __init__(self, db: Database, cursors: Cursors, erasures: Erasures) -> None:
        self._erasures = erasures
        self._db = db
        self._cursors = cursors

    async def activity(self, user_id: AuthorisedId, query: ActivityQuery) -> Activity:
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

    async def outline(self, visible: Visibility, now: datetime) -> Outline:
        return await read_outline(self._db, visible, now)

    async def users(self, grant: Grant, query: UserQuery) -> Page[UserSummary]:
        """A key that is bound to a user or a prefix is shown no others."""
        params = Params()
        tests = [f"user_id > {params(self._cursors.open('users', query.cursor) if query.cursor else '')}"]
        if grant.user_id is not None:
            tests.append(f"user_id = {params(grant.user_id)}")
        for prefix in filter(None, [grant.user_prefix, query.prefix]):
            tests.append(f"user_id BETWEEN {params(prefix)} AND {params(prefix + _AFTER_ANY_ID)}")
        rows = await self._db.fetch(
            f"""SELECT user_id, message_count AS messages, created_at FROM quoth.users
            WHERE {" AND ".join(tests)} ORDER BY user_id LIMIT {params(query.page_size + 1)}""",
            *params,
        )
        items = [UserSummary(**row) for row in rows[: query.page_size]]
        cursor = self._cursors.seal("users", items[-1].user_id) if len(rows) > len(items) else None
        return Page(items=items, next_cursor=cursor)

    async def all_users(self) -> AsyncIterator[AuthorisedId]:
        """For the operator's commands and jobs."""
        query: UserQuery | None = UserQuery(page_size=200)
        while query:
            page = await self.users(OPERATOR, query)
            for user in page.items:
                yield OPERATOR.authorise(user.user_id)
            query = UserQuery(page_size=200, cursor=page.next_cursor) if page.next_cursor else None

    async def conversation(self, user_id: AuthorisedId, conversation_id: str) -> Conversation:
        count = "SELECT count(*) FROM quoth.messages WHERE user_id = $1 AND conversation_id = $2"
        messages = await self._db.fetchval(count, user_id, conversation_id)
        # Read second, so that messages which an erasure took just now are never missed by both.
        targets = [
            WHOLE_USER,
            ErasureTarget("conversation", conversation_id),
            ErasureTarget("part of conversation", conversation_id),
        ]
        erased = await self._erasures.find(self._db, user_id, targets)
        return Conversation(conversation_id=conversation_id, messages=messages, erased=bool(erased))

    async def conversations(self, user_id: AuthorisedId, query: PageQuery) -> Page[ConversationSummary]:
        """The most recently active first. The cursor freezes `seq`, so new messages cannot reorder pages."""
        user = await user_state(self._db, user_id)
        scope = ["conversations", user.epoch, user_id]
        frozen, ts, name = self._cursors.open(scope, query.cursor) if query.cursor else (user.last_seq, None, "")
        rows = await self._db.fetch(
            """
            SELECT *, (
                SELECT left(meta ->> 'title', 200) FROM quoth.messages
                WHERE user_id = $1 AND conversation_id = page.conversation_id ORDER BY ts, seq LIMIT 1
            ) AS title FROM (
                SELECT conversation_id, count(*) AS messages, min(ts) AS first_ts, max(ts) AS last_ts
                FROM quoth.messages WHERE user_id = $1 AND seq <= $2 AND conversation_id IS NOT NULL
                GROUP BY conversation_id HAVING $3::timestamptz IS NULL OR (max(ts), conversation_id) < ($3, $4)
                ORDER BY last_ts DESC, conversation_id DESC LIMIT $5
            ) page ORDER BY last_ts DESC, conversation_id DESC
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
