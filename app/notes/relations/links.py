"""Finding a note's relations. Each is compared with a bounded number of others, so a write never meets them all."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from app.access.authorised import AuthorisedId
from app.db.address import Connection
from app.notes.conflicts.rules import contradiction, frame_terms
from app.notes.conflicts.statements import Statement, statements
from app.notes.relations.causes import cause_between, states_cause
from app.notes.schemas import Note
from app.notes.storage import store
from app.notes.storage.selection import NoteSelection
from app.offload import in_thread
from app.search import bm25
from app.search.query import LexicalQuery
from app.text.analysis import key_terms
from app.text.tsvector import any_of

Basis = Literal["conflict", "cause", "tags", "words", "meaning", "model"]

TOPIC_LINKS = 5  # The most links of one basis that a note makes, conflicts aside.
_KINDS = {"conflict": "contradiction", "cause": "causal"}
_CANDIDATES = 20
_MOST_CONFLICTS = 10
_MOST_TERMS = 32
_SHARED_WORDS = 0.5
_WORTH_COMPARING = 0.25  # The part of the shorter note's terms that a rival shares.
_TYPICAL_LENGTH = 12
_COMPARED_CHARS = 2000
_EFFORT = 4  # Reading statements takes about this many times as long as finding terms.


class Link(NamedTuple):
    """A relation between two notes on one basis, as it is stored."""

    from_id: str
    to_id: str
    basis: Basis
    score: float
    reason: str

    @property
    def kind(self) -> str:
        return _KINDS.get(self.basis, "same_topic")

    @property
    def stored_ends(self) -> list[str]:
        """Only a cause has a direction. Any other link is stored once, from the lesser id."""
        ends = [self.from_id, self.to_id]
        return ends if self.basis == "cause" else sorted(ends)


class _AnalysedNote(NamedTuple):
    note: Note
    statements: list[Statement]
    terms: list[str]
    frame: list[str]  # The terms around its values, which a rival would share.


async def link(connection: Connection, user_id: AuthorisedId, note: Note, is_new_text: bool = True) -> None:
    """Find and store those of the note's relations that need no model. Those by meaning follow with its vector."""
    if note.status in ("active", "conflict"):
        analysed = await in_thread(_effort([note]), lambda: _analyse(note))
        others = await _candidates(connection, user_id, analysed)
        links = await in_thread(_effort([note, *others]), lambda: _compare(analysed, others, is_new_text))
        await save(connection, user_id, links)
        await link_by_tags(connection, user_id, note)


async def link_by_tags(connection: Connection, user_id: AuthorisedId, note: Note) -> None:
    sql = "DELETE FROM quoth.note_relations WHERE user_id = $1 AND (from_id = $2 OR to_id = $2) AND basis = 'tags'"
    await connection.execute(sql, user_id, note.note_id)
    if not note.tags or note.status not in ("active", "conflict"):
        return
    rows = await connection.fetch(
        """SELECT note_id, tags FROM quoth.notes
        WHERE user_id = $1 AND note_id <> $2 AND state = 'active' AND tags && $3 ORDER BY number DESC LIMIT 100""",
        user_id,
        note.note_id,
        note.tags,
    )
    links = []
    for row in rows:
        shared = [tag for tag in note.tags if tag in row["tags"]]
        score = len(shared) / len({*row["tags"], *note.tags})
        links.append(Link(note.note_id, row["note_id"], "tags", score, f"Both are tagged {', '.join(shared)}."))
    await save(connection, user_id, _best(links, TOPIC_LINKS))


async def unlink(connection: Connection, user_id: AuthorisedId, note_ids: Sequence[str]) -> None:
    for end in ("from_id", "to_id"):
        await connection.execute(
            f"DELETE FROM quoth.note_relations WHERE user_id = $1 AND {end} = ANY($2)", user_id, note_ids
        )


async def end_conflicts(connection: Connection, user_id: AuthorisedId, note_id: str, rivals: Sequence[str]) -> None:
    await connection.execute(
        """DELETE FROM quoth.note_relations WHERE user_id = $1 AND kind = 'contradiction'
            AND (from_id = $2 AND to_id = ANY($3) OR to_id = $2 AND from_id = ANY($3))""",
        user_id,
        note_id,
        rivals,
    )


async def save(
    connection: Connection, user_id: AuthorisedId, links: Sequence[Link], verdict: str | None = None
) -> None:
    """Store the links. One that is already stored stays as it is."""
    await connection.executemany(
        """INSERT INTO quoth.note_relations (user_id, from_id, to_id, basis, score, reason, kind, verdict)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING""",
        [
            (user_id, *new_link.stored_ends, new_link.basis, new_link.score, new_link.reason, new_link.kind, verdict)
            for new_link in links
        ],
    )


async def _candidates(connection: Connection, user_id: AuthorisedId, analysed: _AnalysedNote) -> list[Note]:
    """The other active notes that are worth comparing with this one: the best matches of its words."""
    # Only the order matters here, so the user's counter can stand in for a count of the notes.
    total = await connection.fetchval("SELECT note_seq FROM quoth.users WHERE user_id = $1", user_id)
    stats, seqs = bm25.Statistics(total, total, _TYPICAL_LENGTH * total), set()
    # A rival has another value, so among many notes it is found by the words around the value.
    for terms in dict.fromkeys(tuple(all_terms[:_MOST_TERMS]) for all_terms in (analysed.terms, analysed.frame)):
        query = LexicalQuery(list(terms), any_of(terms))
        matches, _ = await bm25.best_matches(connection, NoteSelection(user_id), query, stats, _CANDIDATES)
        seqs |= {match.seq for match in matches} - {analysed.note.seq}
    sql = "SELECT note_id FROM quoth.notes WHERE user_id = $1 AND seq = ANY($2::bigint[])"
    note_ids = [row["note_id"] for row in await connection.fetch(sql, user_id, list(seqs))]
    return await store.read_notes(connection, NoteSelection(user_id, note_ids=note_ids)) if note_ids else []


def _effort(notes: list[Note]) -> int:
    """The cost of comparing these notes, in the characters by which `in_thread` measures work."""
    return _EFFORT * sum(min(len(note.content), _COMPARED_CHARS) for note in notes)


def _analyse(note: Note) -> _AnalysedNote:
    stated = statements(note.content)
    return _AnalysedNote(note, stated, key_terms(note.content[:_COMPARED_CHARS]), frame_terms(stated))


def _compare(analysed: _AnalysedNote, others: list[Note], is_new_text: bool) -> list[Link]:
    note, terms = analysed.note, set(analysed.terms)
    conflicts, by_words = [], []
    causes: list[Link] = []
    for other in others:
        other_terms = set(key_terms(other.content[:_COMPARED_CHARS]))
        is_near = len(other_terms & {*terms, *analysed.frame}) >= _WORTH_COMPARING * min(len(terms), len(other_terms))
        if is_near and can_conflict(note, other, is_new_text) and (reason := _contradiction(analysed, other)):
            conflicts.append(Link(note.note_id, other.note_id, "conflict", 1, reason))
        if states_cause(note.content) or states_cause(other.content):
            causes += _causes(note, other)
        if (
            len(terms & other_terms) > 1
            and (share := len(terms & other_terms) / len(terms | other_terms)) >= _SHARED_WORDS
        ):
            by_words.append(
                Link(note.note_id, other.note_id, "words", share, f"They share {share:.0%} of their words.")
            )
    return [*conflicts[:_MOST_CONFLICTS], *_best(causes, TOPIC_LINKS), *_best(by_words, TOPIC_LINKS)]


def _contradiction(analysed: _AnalysedNote, other: Note) -> str | None:
    if other.seq < analysed.note.seq:
        return contradiction(earlier=statements(other.content), later=analysed.statements)
    return contradiction(earlier=analysed.statements, later=statements(other.content))


def can_conflict(note: Note, other: Note, is_new_text: bool) -> bool:
    """Whether the two notes may be put in conflict at all.

    Two episodes may not, since they are two events, nor may a reflection, which repeats its sources. A pair that was
    settled stays so until one has a new text.
    """
    settled = other.note_id in note.settled or (note.note_id in other.settled and not is_new_text)
    return not (settled or note.sources or other.sources or note.type == other.type == "episode")


def _causes(note: Note, other: Note) -> Iterator[Link]:
    for cause, effect in ((note, other), (other, note)):
        if score_and_reason := cause_between(cause.content, effect.content):
            yield Link(cause.note_id, effect.note_id, "cause", *score_and_reason)
            return


def _best(links: list[Link], count: int) -> list[Link]:
    return sorted(links, key=lambda candidate: -candidate.score)[:count]
