"""Reading the log by position: ranges and neighbours."""

from datetime import datetime

from app.db.cursors import Cursors
from app.db.pool import Database, Params, among
from app.errors import NotFound
from app.log.message import COLUMNS, Message, from_rows
from app.log.schemas import (
    NeighborsQuery,
    Page,
    RangeQuery,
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


def _ordered(where: str, order: str, limit: str, also: str = "") -> str:
    return f"SELECT {COLUMNS}{also} FROM quoth.messages m WHERE {where} ORDER BY ts {order}, seq {order} LIMIT {limit}"
