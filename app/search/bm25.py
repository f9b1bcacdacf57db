"""BM25 in SQL. PostgreSQL's own ranking has no IDF, so rare words would earn nothing.

The documents are the chunks of `terms`, and a message scores as its best chunk. Statistics come from
the messages that the request can see, so a hidden message cannot show in a score.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from asyncpg import Record
from numpy.typing import NDArray

from app.db.pool import Database, Fetcher, Params, only_seqs
from app.log.users import UserState
from app.log.visibility import Passages, Visibility
from app.search.query import LexicalQuery, Rule
from app.text.chunking import Span
from app.text.tsvector import any_of

K1, B = 1.2, 0.75
# Scores are summed as whole millionths. A sum of floats depends on its order, and paging needs the
# same score on every page.
_SCALE = 1_000_000


class Statistics(NamedTuple):
    last_seq: int
    chunks: int
    tokens: int
    frequencies: list[int] | None = None  # For each term of the query, the chunks that hold it.

    def weights(self, terms: list[str]) -> dict[str, float]:
        """Each term's IDF."""
        counts = zip(terms, self.frequencies or [0] * len(terms), strict=True)
        return {term: math.log(1 + (self.chunks - count + 0.5) / (count + 0.5)) for term, count in counts}


@dataclass(frozen=True)
class LexicalMatch:
    seq: int
    points: int  # The score, in whole millionths.
    span: Span

    @property
    def score(self) -> float:
        return self.points / _SCALE


def saturated(counts: NDArray[np.float64], lengths: NDArray[np.float64], stats: Statistics) -> NDArray[np.float64]:
    """A term's score before its weight, as the statement below computes it."""
    return counts * (K1 + 1) / (counts + K1 * (1 - B + B * lengths * stats.chunks / (stats.tokens or 1)))


async def statistics(db: Database, visible: Visibility, user: UserState) -> Statistics:
    if visible.is_whole_history:
        return Statistics(user.last_seq, user.chunks, user.tokens)
    return await count_statistics(db, visible, user.last_seq)


async def count_statistics(db: Database, visible: Passages, last_seq: int, seqs: list[int] | None = None) -> Statistics:
    params = Params()
    where = f"{visible.on_passages(params, 't')} AND seq <= {params(last_seq)} AND {only_seqs(params, seqs)}"
    sql = f"SELECT count(*) AS chunks, coalesce(sum(length), 0) AS tokens FROM {visible.terms_table} t WHERE {where}"
    [counted] = await db.fetch(sql, *params)
    return Statistics(last_seq, **counted)


async def count_frequencies(db: Database, visible: Passages, terms: list[str], seqs: list[int]) -> list[int]:
    """For each term, the chunks of these messages that hold it."""
    params = Params()
    sql = f"""SELECT lexeme, count(*) AS chunks
        FROM {visible.terms_table} t, unnest(ts_filter(setweight(terms, 'A', {params(terms)}::text[]), '{{a}}'))
        WHERE {visible.on_passages(params, "t")} AND {only_seqs(params, seqs)} GROUP BY lexeme"""
    counts = {row["lexeme"]: row["chunks"] for row in await db.fetch(sql, *params)} if seqs and terms else {}
    return [counts.get(term, 0) for term in terms]


async def best_matches(
    db: Fetcher,
    visible: Passages,
    query: LexicalQuery,
    stats: Statistics,
    limit: int,
    after: tuple[int, int] | None = None,
    seqs: list[int] | None = None,
) -> tuple[list[LexicalMatch], Statistics]:
    """The best matches below `after` (points, seq), and `stats` with the frequencies that were used.

    To score only `seqs`, pass statistics that have the frequencies of the whole history.
    """
    if not query.finder or not stats.chunks:
        return [], stats
    params = Params()
    rows = await db.fetch(_statement(params, visible, query, stats, limit, after, seqs), *params)
    if rows:
        stats = stats._replace(frequencies=rows[0]["frequencies"])
    return [_match(row) for row in rows], stats


def _match(row: Record) -> LexicalMatch:
    # The statement takes the greatest of these arrays. The start is negated so that the earliest chunk wins a tie.
    points, negated_start, end = row["best"]
    return LexicalMatch(row["seq"], points, Span(-negated_start, end))


def _statement(
    params: Params,
    visible: Passages,
    query: LexicalQuery,
    stats: Statistics,
    limit: int,
    after: tuple[int, int] | None,
    seqs: list[int] | None,
) -> str:
    tests: dict[str, int] = {}
    having = [_condition(query.rule, tests)] if query.rule else []
    if query.finder != any_of(query.terms):
        having.append(_condition(query.finder, tests))
    if after:
        after_points, after_seq = after
        having.append(f"(max(points), seq) < ({params(after_points)}::bigint, {params(after_seq)}::bigint)")
    terms, chunks = f"{params(query.terms)}::text[]", f"{params(stats.chunks)}::float8"
    # Chunks that only a test matches are read too: an excluded word may be in another chunk.
    anything = " | ".join(f"({tsquery})" for tsquery in [any_of(query.terms), *tests])
    passed = (
        f"ARRAY(SELECT terms @@ test FROM unnest({params(list(tests))}::text[]::tsquery[]) test)" if tests else "true"
    )
    matching = f"terms @@ {params(anything)}::text::tsquery"
    if seqs is not None:  # `IS TRUE` keeps the planner from the index of terms, which lists the whole history.
        matching = f"{only_seqs(params, seqs)} AND ({matching}) IS TRUE"
    # Nothing here is a join, so no estimate can lead the planner to a slow plan.
    return f"""
    WITH occurrence AS MATERIALIZED (
        SELECT seq, span_start, span_end, length, passed,
            array_position({terms}, found.lexeme) AS term, cardinality(found.positions) AS tf
        FROM (
            SELECT seq, span_start, span_end, length, {passed} AS passed,
                ts_filter(setweight(terms, 'A', {terms}), '{{a}}') AS wanted
            FROM {visible.terms_table} t
            WHERE {visible.on_passages(params, "t")} AND seq <= {params(stats.last_seq)}
                AND {matching}
            OFFSET 0
        ) chunk LEFT JOIN LATERAL unnest(wanted) found ON true
    ), frequency AS MATERIALIZED (
        SELECT coalesce({params(stats.frequencies)}::int[], ARRAY(
            SELECT count(*)::int - 1 FROM (
                SELECT term FROM occurrence WHERE term IS NOT NULL
                UNION ALL SELECT generate_subscripts({terms}, 1)
            ) counted GROUP BY term ORDER BY term
        )) AS counts
    ), weight AS MATERIALIZED (
        SELECT ARRAY(SELECT ln(1 + ({chunks} - n + 0.5) / (n + 0.5)) FROM unnest(counts) n) AS idf FROM frequency
    ), scored AS (
        SELECT seq, span_start, span_end, passed, coalesce(sum((
            (SELECT idf FROM weight)[term] * tf * {_SCALE * (K1 + 1)}::float8
            / (tf + {K1 * (1 - B)}::float8 + length * {params(K1 * B * stats.chunks / stats.tokens)}::float8)
        )::int), 0) AS points
        FROM occurrence GROUP BY seq, span_start, span_end, passed
    )
    SELECT seq, max(ARRAY[points, -span_start, span_end]) AS best, (SELECT counts FROM frequency) AS frequencies
    FROM scored GROUP BY seq HAVING {" AND ".join(["max(points) > 0", *having])}
    ORDER BY max(points) DESC, seq DESC LIMIT {params(limit)}
    """


def _condition(rule: Rule | str, tests: dict[str, int]) -> str:
    """SQL for a rule over a message's chunks. `tests` collects the tsqueries that it refers to."""
    if isinstance(rule, str):
        position = tests.setdefault(rule, len(tests) + 1)  # SQL arrays count from 1.
        return f"bool_or(passed[{position}])"
    operands = [_condition(operand, tests) for operand in rule.operands]
    if rule.kind == "not":
        return f"NOT {operands[0]}"
    return "(" + f" {rule.kind} ".join(operands or ["true"]) + ")"
