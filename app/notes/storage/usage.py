"""How searches have used each note, which dreaming and expiry go by. A query is kept only as a hash."""

from collections.abc import Mapping
from hashlib import blake2b

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.log.transactions import UserTransactions
from app.log.users import next_moment, user_state
from app.offload import in_thread
from app.text.analysis import topic_terms

_KEPT_QUERIES = 16


async def count_use(
    transactions: UserTransactions, user_id: AuthorisedId, query: str, scores: Mapping[str, float]
) -> None:
    """Record that this query found each of these notes. `scores` has their scores by id."""
    # The same words in another order or case are the same query.
    words = " ".join(sorted(await in_thread(len(query), lambda: topic_terms(query)))).encode()
    async with transactions.deriving(user_id) as connection:
        if not (epoch := (await user_state(connection, user_id)).epoch):
            return
        digest = int.from_bytes(blake2b(words, digest_size=8, key=epoch.bytes).digest(), signed=True)
        # The query's hash moves to the front of `queries`. The division gives 1 when the list is full, which drops the
        # oldest. A slice would be plainer than `trim_array`, but Citus 14.0 crashes on one here.
        await connection.executemany(
            f"""
            INSERT INTO quoth.note_usage AS u (user_id, note_id, hits, relevance, queries, used_at)
            SELECT user_id, note_id, 1, $3, ARRAY[$4::bigint], $5 FROM quoth.notes
            WHERE user_id = $1 AND note_id = $2 FOR KEY SHARE
            ON CONFLICT (user_id, note_id) DO UPDATE SET hits = u.hits + 1, used_at = $5,
                relevance = u.relevance + ($3 - u.relevance) / (u.hits + 1),
                queries = $4::bigint || trim_array(
                    array_remove(u.queries, $4), cardinality(array_remove(u.queries, $4)) / {_KEPT_QUERIES})
            """,
            [(user_id, note_id, scores[note_id], digest, next_moment(None)) for note_id in sorted(scores)],
        )


async def forget_use(connection: Connection, user_id: AuthorisedId, note_id: str) -> None:
    await connection.execute("DELETE FROM quoth.note_usage WHERE user_id = $1 AND note_id = $2", user_id, note_id)
