"""Reading the log by position: ranges and neighbours."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from asyncpg import Record

from app.db.budget import ReadBudget, groups
from app.db.cursors import Cursors
from app.db.pool import Database, Params, among
from app.errors import NotFound
from app.log.loading import COLUMNS, attach, attach_outlines, first_page, load, load_whole, row_bytes
from app.log.message import Message, Order
from app.log.schemas import Neighbors, NeighborsQuery, Page, RangeQuery
from app.log.users import user_state
from app.log.visibility import Filter, TimeRange, Visibility, is_retracted
from app.settings import MIB

Item = TypeVar("Item")

# It is a subquery so that the planner cannot see how large it is.
_UNREACHED_LIMIT = "(SELECT 2147483647)"


class MessageReader:
    """`message`, `range` and `neighbors` give messages whole. The others leave large attachments unread."""

    def __init__(self, db: Database, cursors: Cursors) -> None:
        self._db = db
        self._cursors = cursors

    async def message(self, visible: Visibility, message_id: str) -> Message:
        message = await self.text_of(visible, message_id)
        await attach(self._db, [message])
        return message

    async def messages(self, visible: Visibility, message_ids: list[str]) -> list[Message]:
        params = Params()
        select = f"{_select(visible, params)} AND message_id = {among(params(message_ids), 'text')}"
        return await load(self._db, await self._db.fetch(select, *params))

    async def range(self, visible: Visibility, query: RangeQuery) -> Page[Message]:
        """One page of the messages that match. A page of large messages holds fewer than `page_size`."""
        times = TimeRange(since=query.since, until=query.until)
        visible = visible.narrowed(Filter(role=query.role, conversation_id=query.conversation_id, time_range=times))
        scope = ["range", visible.identity(), query.order]
        params = Params()
        # The epoch comes with the page, since a statement of its own would cost as much again.
        with_epoch = f", (SELECT epoch::text FROM quoth.users WHERE user_id = {params(visible.user_id)}) AS epoch"
        select = _select(visible, params, with_epoch)
        if query.cursor:
            epoch = (await user_state(self._db, visible.user_id)).epoch
            ts, seq = self._cursors.open([epoch, *scope], query.cursor)
            beyond = "<" if query.order == "desc" else ">"
            select += f" AND (ts, seq) {beyond} ({params(datetime.fromisoformat(ts))}, {params(seq)})"
        rows = await self._db.fetch(_ordered(select, query.order, params(query.page_size + 1)), *params)
        page, cursor = first_page(rows[: query.page_size]), None
        if len(page) < len(rows):
            cursor = self._cursors.seal([rows[0]["epoch"], *scope], [page[-1]["ts"].isoformat(), page[-1]["seq"]])
        return Page[Message](items=await load_whole(self._db, page), next_cursor=cursor)

    async def neighbors(self, visible: Visibility, message_id: str, query: NeighborsQuery) -> Neighbors:
        anchor, budget = await self.text_of(visible, message_id), ReadBudget()
        items = await self.around(visible, anchor, query, budget)
        nearest_first = outwards_from(items.index(anchor), items)
        return Neighbors(items=items, warnings=budget.warnings() + await attach(self._db, nearest_first))

    async def around(
        self, visible: Visibility, anchor: Message, query: NeighborsQuery, budget: ReadBudget
    ) -> list[Message]:
        """The anchor and its neighbours, oldest first. If not all fit in the budget, the nearest are read."""
        params = Params()
        select = _select(visible, params)
        if query.scope == "conversation":
            same = "IS NULL" if anchor.conversation_id is None else f"= {params(anchor.conversation_id)}"
            select += f" AND conversation_id {same}"
        position = f"({params(anchor.ts)}, {params(anchor.seq)})"
        before = _ordered(f"{select} AND (ts, seq) < {position}", "desc", params(query.before))
        after = _ordered(f"{select} AND (ts, seq) > {position}", "asc", params(query.after))
        rows = await self._db.fetch(f"({before}) UNION ALL ({after})", *params)
        around = await load(self._db, _nearest_first(rows, anchor), budget)
        return sorted([*around, anchor], key=lambda message: message.order)

    async def newest_first(
        self, visible: Visibility, limit: int, before: Order | None = None, after_seq: int = 0
    ) -> AsyncGenerator[list[Message], None]:
        """Up to `limit` messages, in runs of a bounded size. A run is read only when it is asked for."""
        params = Params()
        select = _select(visible, params) + (f" AND seq > {params(after_seq)}" if after_seq else "")
        if before:
            ts, seq = before
            select += f" AND (ts, seq) < ({params(ts)}, {params(seq)})"
        rows = await self._db.fetch(_ordered(select, "desc", params(limit)), *params)
        for run in groups(rows, row_bytes, MIB):
            yield await load(self._db, run)

    async def ids_before(self, visible: Visibility, anchor: Message, limit: int) -> tuple[list[str], int]:
        """The ids of the nearest messages before `anchor`, and how many there are in all."""
        params = Params()
        is_visible, position = visible.on_messages(params), f"({params(anchor.ts)}, {params(anchor.seq)})"
        before = f"FROM quoth.messages m WHERE {is_visible} AND (ts, seq) < {position}"
        # With an order and a limit, the count is planned as a page is, on the conversation's index. A plain count
        # may read all of the user's messages.
        older = _ordered(f"SELECT {before}", "desc", _UNREACHED_LIMIT)
        total = f"SELECT count(*) FROM ({older}) older"
        if visible.is_whole_history:  # The user's counter spares reading all of it.
            user = f"user_id = {params(visible.user_id)}"
            total = f"""SELECT message_count - (SELECT count(*) FROM quoth.retracted WHERE {user})
                - (SELECT count(*) FROM quoth.messages m WHERE {is_visible} AND (ts, seq) >= {position})
                FROM quoth.users WHERE {user}"""
        nearest = _ordered(f"SELECT message_id {before}", "desc", params(limit))
        [row] = await self._db.fetch(f"SELECT ARRAY({nearest}) AS ids, ({total}) AS total", *params)
        return row["ids"], row["total"] or 0

    async def attach_outlines(self, messages: Sequence[Message], keys: Sequence[str]) -> None:
        await attach_outlines(self._db, messages, keys)

    async def text_of(self, visible: Visibility, message_id: str) -> Message:
        """One message, without large attachments. Raises NotFound, which says so if it was retracted."""
        if messages := await self.messages(visible, [message_id]):
            return messages[0]
        if await self.messages(replace(visible, include_retracted=True), [message_id]):
            raise NotFound(f"The message '{message_id[:300]}' was retracted.")
        raise NotFound(f"There is no message '{message_id[:300]}' for this user.")


def _select(visible: Visibility, params: Params, more_columns: str = "") -> str:
    if visible.include_retracted:
        more_columns += f", {is_retracted(params(visible.user_id), 'm')} AS retracted"
    return f"SELECT {COLUMNS}{more_columns} FROM quoth.messages m WHERE {visible.on_messages(params)}"


def _ordered(select: str, order: str, limit: str) -> str:
    return f"{select} ORDER BY ts {order}, seq {order} LIMIT {limit}"


def _nearest_first(rows: Sequence[Record], anchor: Message) -> list[Record]:
    """The rows by how many messages away they are from the anchor, which is not among them."""
    in_order = sorted(rows, key=lambda row: (row["ts"], row["seq"]))
    rows_before = sum((row["ts"], row["seq"]) < anchor.order for row in rows)
    return outwards_from(rows_before - 0.5, in_order)  # The anchor lies between two rows.


def outwards_from(centre: float, items: Sequence[Item]) -> list[Item]:
    """The items by the distance of their index from `centre`."""
    return [items[index] for index in sorted(range(len(items)), key=lambda index: abs(index - centre))]
