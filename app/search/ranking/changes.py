"""Which hits speak of the same fact as the best one.

An update is often far from the question and near to what it replaces: "landlord bumped it to 1600" follows "rent is
1450" more plainly than it answers "How much is my rent?".
"""

from collections.abc import Sequence

from pgvector import HalfVector

from app.access.authorised import AuthorisedId
from app.db.pool import Database, among
from app.models.embedder import Vector
from app.search.sentences import SENTENCES_TABLE


async def nearness_to_best(
    db: Database, user_id: AuthorisedId, fingerprint: str, question: Vector, best_seq: int, seqs: Sequence[int]
) -> dict[int, float]:
    """By seq, the cosine of each message's nearest sentence with the best hit's sentence that the question needs."""
    rows = await db.fetch(_NEARNESS, user_id, fingerprint, HalfVector(question), best_seq, seqs)
    return {row["seq"]: row["cosine"] or 0 for row in rows}


_NEARNESS = f"""
SELECT seq, max(-(embedding <#> (
    SELECT embedding FROM {SENTENCES_TABLE} WHERE user_id = $1 AND seq = $4 AND model = $2
    ORDER BY embedding <#> $3::halfvec LIMIT 1
))) AS cosine
FROM {SENTENCES_TABLE} WHERE user_id = $1 AND seq = {among("$5")} AND model = $2 GROUP BY seq
"""
