"""Overviews of the log: its users, a user's conversations, and activity over time."""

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

# The ids that begin with a prefix lie between it and the prefix with this added, since ids sort by code point and none
# is longer than this. Unlike LIKE, such a range can use the index in a prepared statement.
_AFTER_ANY_ID = chr(0x10FFFF) * 320


class Summaries:
    def __init__(self, db: Database, cursors: Cursors, erasures: Erasures) -> None:
        self._erasures = erasures
        self._db = db
        self._cursors = cursors

    async def activity(self, user_id: AuthorisedId, query: ActivityQuery) -> Activity:
        times = TimeRange(since=query.since, until=query.until)
        visible = Visibility(user_id).narrowed(Filter(conversation_id=query.conversation_id, time_range=times))
        params = Params()
        source = f"FROM quoth.messages m WHERE {visible.on_messages(params)}"
        [bounds] = await self._db.fetch(f"SELECT min(ts) AS first_ts, max(ts) AS last_ts {source}", *params)
        if bounds["first_ts"] is None:
            return Activity(items=[])
        starts = _bucket_starts(bounds["first_ts"], bounds["last_ts"], query.buckets)
        sql = f"""SELECT width_bucket(ts, {params(starts)}::timestamptz[]) AS bucket, count(*) AS messages
            {source} GROUP BY 1"""
        counts = {row["bucket"]: row["messages"] for row in await self._db.fetch(sql, *params)}
        spans = zip(starts, [*starts[1:], query.until], strict=True)
        buckets = [
            Bucket(since=since, until=until, messages=counts.get(number, 0))
            for number, (since, until) in enumerate(spans, start=1)
        ]
        return Activity(items=buckets)

    async def outline(self, visible: Visibility, now: datetime) -> Outline:
        return await read_outline(self._db, visible, now)

    async def users(self, grant: Grant, query: UserQuery) -> Page[UserSummary]:
        """One page of users, by id. A key that is bound to a user or a prefix is shown no others."""
        params = Params()
        after = self._cursors.open("users", query.cursor) if query.cursor else ""
        conditions = [f"user_id > {params(after)}"]
        if grant.user_id is not None:
            conditions.append(f"user_id = {params(grant.user_id)}")
        for prefix in filter(None, [grant.user_prefix, query.prefix]):
            conditions.append(f"user_id BETWEEN {params(prefix)} AND {params(prefix + _AFTER_ANY_ID)}")
        rows = await self._db.fetch(
            f"""SELECT user_id, message_count AS messages, created_at FROM quoth.users
            WHERE {" AND ".join(conditions)} ORDER BY user_id LIMIT {params(query.page_size + 1)}""",
            *params,
        )
        items = [UserSummary(**row) for row in rows[: query.page_size]]
        cursor = self._cursors.seal("users", items[-1].user_id) if len(rows) > len(items) else None
        return Page(items=items, next_cursor=cursor)

    async def all_users(self) -> AsyncIterator[AuthorisedId]:
        """The id of every user. No key is checked, so this is only for the operator's commands and jobs."""
        query: UserQuery | None = UserQuery(page_size=200)
        while query:
            page = await self.users(OPERATOR, query)
            for user in page.items:
                yield OPERATOR.authorise(user.user_id)
            query = UserQuery(page_size=200, cursor=page.next_cursor) if page.next_cursor else None

    async def conversation(self, user_id: AuthorisedId, conversation_id: str) -> Conversation:
        count = "SELECT count(*) FROM quoth.messages WHERE user_id = $1 AND conversation_id = $2"
        messages = await self._db.fetchval(count, user_id, conversation_id)
        # Erasures are read after the count. The other way round, one in between would leave no messages and no sign.
        targets = [
            WHOLE_USER,
            ErasureTarget("conversation", conversation_id),
            ErasureTarget("part of conversation", conversation_id),
        ]
        erased = await self._erasures.find(self._db, user_id, targets)
        return Conversation(conversation_id=conversation_id, messages=messages, erased=bool(erased))

    async def conversations(self, user_id: AuthorisedId, query: PageQuery) -> Page[ConversationSummary]:
        """One page of conversations, the most recently active first.

        The cursor holds the last `seq` at the time of the first page, so new messages cannot reorder later pages.
        """
        user = await user_state(self._db, user_id)
        scope = ["conversations", user.epoch, user_id]
        last_seq, before_ts, before_id = user.last_seq, None, ""
        if query.cursor:
            last_seq, iso_time, before_id = self._cursors.open(scope, query.cursor)
            before_ts = datetime.fromisoformat(iso_time)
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
            last_seq,
            before_ts,
            before_id,
            query.page_size + 1,
        )
        items = [ConversationSummary(**row) for row in rows[: query.page_size]]
        if len(rows) == len(items):
            return Page(items=items, next_cursor=None)
        position = [last_seq, items[-1].last_ts.isoformat(), items[-1].conversation_id]
        return Page(items=items, next_cursor=self._cursors.seal(scope, position))


def _bucket_starts(first: datetime, last: datetime, most: int) -> list[datetime]:
    """The starts of up to `most` equal spans from `first` to `last`. No span is shorter than a second."""
    width = max((last - first) / most, timedelta(seconds=1))
    count = min(most, 1 + (last - first) // width)
    return [first + index * width for index in range(count)]
