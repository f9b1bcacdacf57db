"""Reading relations: those of one note, and the user's whole graph."""

from typing import Literal

from pydantic import BaseModel, Field

from app.access.authorised import AuthorisedId
from app.db.pool import Database, Params
from app.log.fields import PageSize, Request
from app.notes.editing.notebook import Notebook
from app.notes.schemas import Note, NoteQuery
from app.notes.storage import store
from app.notes.storage.selection import NoteSelection
from app.search.pipeline import EmbeddingPipeline

RelationType = Literal["same_topic", "causal", "contradiction"]


class RelationQuery(Request):
    type: RelationType | None = None
    limit: PageSize = 50


class GraphQuery(Request):
    type: RelationType | None = None
    limit: int = Field(200, ge=1, le=2000, description="The newest notes to return. The counts are of all.")


class Edge(BaseModel):
    type: RelationType
    from_id: str = Field(description="In a causal relation, the cause. The others have no direction.")
    to_id: str
    score: float
    reason: str
    confirmed: bool = Field(description="Whether a chat model has confirmed a contradiction.")


class Relation(Edge):
    note_id: str = Field(description="The other note.")


class Relations(BaseModel):
    items: list[Relation] = Field(description="Contradictions, then causes, then the closest.")
    warnings: list[str]


class RelatedNote(Note):
    relations: list[Relation]


class RelatedNotes(BaseModel):
    items: list[RelatedNote]
    warnings: list[str]


class Graph(BaseModel):
    nodes: list[Note]
    edges: list[Edge] = Field(description="Between the nodes returned.")
    node_count: int
    edge_count: int
    edges_by_type: dict[str, int]
    warnings: list[str]


class GraphReader:
    def __init__(self, db: Database, notebook: Notebook, vectors: EmbeddingPipeline) -> None:
        self._db = db
        self._notebook = notebook
        self._vectors = vectors

    async def relations(self, user_id: AuthorisedId, note_id: str, query: RelationQuery) -> Relations:
        await self._notebook.read(user_id, note_id, NoteQuery())  # It raises NotFound if there is no such note.
        warnings = await self.catch_up(user_id)
        params = Params()
        note = params(note_id)
        edges = _edges(params, user_id, query.type, f"(from_id = {note} OR to_id = {note})")
        rows = await self._db.fetch(f"{edges} LIMIT {params(query.limit)}", *params)
        items = [Relation(**row, note_id=row["to_id" if row["from_id"] == note_id else "from_id"]) for row in rows]
        return Relations(items=items, warnings=warnings)

    async def related(self, user_id: AuthorisedId, note_id: str, query: RelationQuery) -> RelatedNotes:
        relations = await self.relations(user_id, note_id, query)
        order = list(dict.fromkeys(relation.note_id for relation in relations.items))
        items = [
            RelatedNote(
                **vars(note), relations=[relation for relation in relations.items if relation.note_id == note.note_id]
            )
            for note in await store.read_notes(self._db, NoteSelection(user_id, note_ids=order))
        ]
        return RelatedNotes(
            items=sorted(items, key=lambda note: order.index(note.note_id)), warnings=relations.warnings
        )

    async def graph(self, user_id: AuthorisedId, query: GraphQuery) -> Graph:
        warnings = await self.catch_up(user_id)
        nodes, selected = await store.read_page(self._db, NoteSelection(user_id), limit=query.limit)
        if selected > len(nodes):
            warnings.append(f"Only the newest {len(nodes)} notes fit in one reply.")
        shown = {note.note_id for note in nodes}
        params = Params()
        edges = _edges(params, user_id, query.type, f"from_id = ANY({params(list(shown))})")
        rows = await self._db.fetch(edges, *params)
        counts = {
            kind: count for kind, count in (await self.count_edges(user_id)).items() if query.type in (None, kind)
        }
        sql = "SELECT count(*) FROM quoth.notes WHERE user_id = $1 AND state = 'active'"
        return Graph(
            nodes=nodes,
            edges=[Edge(**row) for row in rows if row["to_id"] in shown],
            node_count=await self._db.fetchval(sql, user_id),
            edge_count=sum(counts.values()),
            edges_by_type=counts,
            warnings=warnings,
        )

    async def count_edges(self, user_id: AuthorisedId) -> dict[str, int]:
        rows = await self._db.fetch(
            """SELECT kind, count(*) FROM (SELECT DISTINCT from_id, to_id, kind FROM quoth.note_relations
            WHERE user_id = $1) edges GROUP BY kind ORDER BY kind""",
            user_id,
        )
        return {row["kind"]: row["count"] for row in rows}

    async def catch_up(self, user_id: AuthorisedId) -> list[str]:
        """Embed the notes that are waiting. Returns a warning if some still lack their relations by meaning."""
        pending = (await self._vectors.catch_up(user_id)).pending
        return [f"{pending} notes have no vector yet, and so no relations by meaning."] if pending else []


def _edges(params: Params, user_id: AuthorisedId, kind: RelationType | None, condition: str) -> str:
    """SQL for the edges that meet `condition`. A pair that is related on several grounds of a kind is one edge."""
    return f"""SELECT kind AS type, from_id, to_id, round(max(score)::numeric, 4)::float8 AS score,
        string_agg(reason, ' ' ORDER BY basis) AS reason, coalesce(bool_or(verdict = 'confirmed'), false) AS confirmed
    FROM quoth.note_relations
    WHERE user_id = {params(user_id)} AND kind = coalesce({params(kind)}, kind) AND {condition}
    GROUP BY kind, from_id, to_id ORDER BY kind = 'contradiction' DESC, kind, score DESC, from_id, to_id"""
