"""Reading the log by position: ranges, neighbours, and the lists of users and conversations."""

from datetime import datetime, timedelta

from app.access.grant import current_grant
from app.db.cursors import Cursors
from app.db.pool import Database, Params, among
from app.errors import NotFound
from app.log.message import COLUMNS, Message, from_rows
from app.log.schemas import (
    Activity,
    ActivityQuery,
    Bucket,
    ConversationSummary,
    NeighborsQuery,
    Page,
    PageQuery,
    RangeQuery,
    UserSummary,
)
from app.log.users import user_state
from app.log.visibility import Filter, TimeRange, Visibility

# With the page, since a statement of its own would cost as much again.
_EPOCH = ", (SELECT epoch::text FROM quoth.users WHERE user_id = $1) AS epoch"


class Reader:
    def __init__(self, db: Database, cursors: Cursors) -> None:
        self._db = db
        self._cursors = cursors

    async def message(self, visible: Visibility, message_id: str) -> Message:
        if not (found := await self.messages(visible, [message_id])):
            raise NotFound(f"There is no message '{message_id[:300]}' for this user.")
        return found[0]

    async def messages(self, visible: Visibility, message_ids: list[str]) -> list[Message]:
        params = Params()
        where = f"{visible.on_messages(params)} AND message_id = {among(params(message_ids), 'text')}"
        return from_rows(await self._db.fetch(f"SELECT {COLUMNS} FROM quoth.messages m WHERE {where}", *params))

    async def range(self, visible: Visibility, query: RangeQuery) -> Page[Message]:
        times = TimeRange(since=query.since, until=query.until)
        visible = visible.narrowed(Filter(role=query.role, conversation_id=query.conversation_id, time_range=times))
        scope = ["range", visible.identity(), query.order]
        params = Params()
        where = visible.on_messages(params)
        if query.cursor:
            epoch = (await user_state(self._db, visible.user_id)).epoch
            ts, seq = self._cursors.open([epoch, *scope], query.cursor)
            beyond = "<" if query.order == "desc" else ">"
            where += f" AND (ts, seq) {beyond} ({params(datetime.fromisoformat(ts))}, {params(seq)})"
        sql = _ordered(where, query.order, params(query.page_size + 1), also=_EPOCH)
        rows = await self._db.fetch(sql, *params)
        if len(items := from_rows(rows[: query.page_size])) == len(rows):
            return Page[Message](items=items, next_cursor=None)
        cursor = self._cursors.seal([rows[0]["epoch"], *scope], [items[-1].ts.isoformat(), items[-1].seq])
        return Page[Message](items=items, next_cursor=cursor)

    async def neighbors(self, visible: Visibility, message_id: str, query: NeighborsQuery) -> list[Message]:
        return await self.around(visible, await self.message(visible, message_id), query)

    async def before(
        self, visible: Visibility, anchor: Message | None, limit: int, after_seq: int = 0
    ) -> list[Message]:
        """The newest first. Without an anchor, from the end."""
        params = Params()
        where = visible.on_messages(params) + (f" AND seq > {params(after_seq)}" if after_seq else "")
        if anchor:
            where += f" AND (ts, seq) < ({params(anchor.ts)}, {params(anchor.seq)})"
        return from_rows(await self._db.fetch(_ordered(where, "desc", params(limit)), *params))

    async def around(self, visible: Visibility, anchor: Message, query: NeighborsQuery) -> list[Message]:
        params = Params()
        where = visible.on_messages(params)
        if query.scope == "conversation":
            same = "IS NULL" if anchor.conversation_id is None else f"= {params(anchor.conversation_id)}"
            where += f" AND conversation_id {same}"
        position = f"({params(anchor.ts)}, {params(anchor.seq)})"
        before = _ordered(f"{where} AND (ts, seq) < {position}", "desc", params(query.before))
        after = _ordered(f"{where} AND (ts, seq) > {position}", "asc", params(query.after))
        around = from_rows(await self._db.fetch(f"({before}) UNION ALL ({after})", *params))
        return sorted([*around, anchor], key=lambda message: message.order)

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


def _ordered(where: str, order: str, limit: str, also: str = "") -> str:
    return f"SELECT {COLUMNS}{also} FROM quoth.messages m WHERE {where} ORDER BY ts {order}, seq {order} LIMIT {limit}"
