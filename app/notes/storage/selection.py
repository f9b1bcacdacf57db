"""Which notes a request means. To the search layer, they are passages like those of messages."""

from dataclasses import dataclass, field
from typing import ClassVar

from app.access.authorised import AuthorisedId
from app.db.pool import Params
from app.notes.schemas import NoteFilter


def in_conflict(user: str) -> str:
    """SQL for the notes with an open conflict. `IS TRUE` keeps it a hashed list, whatever the statistics say."""
    return f"""(note_id IN (SELECT unnest(ARRAY[from_id, to_id]) FROM quoth.note_relations
        WHERE user_id = {user} AND kind = 'contradiction')) IS TRUE"""


@dataclass(frozen=True)
class NoteSelection:
    terms_table: ClassVar[str] = "quoth.note_terms"
    vectors_table: ClassVar[str] = "quoth.note_vectors"

    user_id: AuthorisedId
    filter: NoteFilter = field(default_factory=NoteFilter)
    note_ids: list[str] | None = None

    def source(self, params: Params) -> str:
        """SQL from FROM to the end of WHERE. The notes are `n`, each in its version of the time asked for."""
        user, wanted = params(self.user_id), self.filter
        by_key = f"user_id = {user}"
        if self.note_ids is not None:
            by_key += f" AND note_id = ANY({params(self.note_ids)})"
        conditions = [self._status(params, user)]
        conditions += [f"{name} = {params(value)}" for name in ("type", "tier") if (value := getattr(wanted, name))]
        if wanted.tag:
            conditions.append(f"{params(wanted.tag)} = ANY(tags)")
        if not wanted.as_of:
            return f"FROM quoth.notes n WHERE {' AND '.join([by_key, *conditions])}"
        return f"""FROM (SELECT DISTINCT ON (note_id) * FROM quoth.note_revisions
            WHERE {by_key} AND updated_at <= {params(wanted.as_of)} ORDER BY note_id, version DESC
        ) n WHERE {" AND ".join(conditions)}"""

    def on_passages(self, params: Params, alias: str) -> str:
        """An SQL condition that keeps those rows of terms or vectors, `alias`, that belong to the selected notes."""
        by_key = f"{alias}.user_id = {params(self.user_id)}"
        if self.note_ids is not None:
            by_key += f" AND {alias}.note_id = ANY({params(self.note_ids)})"
        if not any(getattr(self.filter, name) for name in NoteFilter.model_fields):
            return f"{by_key} AND {alias}.is_current"
        return f"{by_key} AND ({alias}.seq IN (SELECT n.seq {self.source(params)})) IS TRUE"

    def _status(self, params: Params, user: str) -> str:
        """An SQL condition for the status asked for. Conflicts have no history, so as of a time there are none."""
        status, conflict = self.filter.status, "false" if self.filter.as_of else in_conflict(user)
        if status in ("active", "conflict"):
            return f"state = 'active' AND {'NOT' if status == 'active' else ''} ({conflict})"
        if status == "all":
            return "true"
        return f"state = {params(status)}" if status else "state = 'active'"
