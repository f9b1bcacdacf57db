"""`quoth notes`."""

import math
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli import note_tables as tables
from app.cli.common import AsJson, AsOf, DryRun, Result, User, checked, request, show, with_core

if TYPE_CHECKING:
    from app.service import Service

commands = typer.Typer(no_args_is_help=True, help="Write, search and look after notes.")

NoteId = Annotated[str, typer.Argument(callback=checked("note_id"))]
Type = Annotated[str | None, typer.Option("--type", help="Such as preference, goal, decision or constraint.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", "-t", help="May be repeated.")]
Tag = Annotated[str | None, typer.Option("--tag", "-t")]
Confidence = Annotated[str | None, typer.Option(help="high, medium or low.")]
Source = Annotated[str | None, typer.Option(help="Such as user_explicit or agent_inferred.")]
Tier = Annotated[str | None, typer.Option(help="L0 for a rule, L1 for the long term, or L2.")]
Status = Annotated[str | None, typer.Option(help="active, conflict, archived, rejected, deleted or all.")]
Cites = Annotated[list[str] | None, typer.Option("--cite", help="MESSAGE_ID=QUOTE. May be repeated.")]
RelationType = Annotated[str | None, typer.Option("--type", help="same_topic, causal or contradiction.")]
Limit = Annotated[int | None, typer.Option(help="How many to show.")]


@commands.command()
def write(
    content: Annotated[str, typer.Argument(help="The note, or - to read it from standard input.")],
    user: User,
    kind: Type = None,
    tags: Tags = None,
    confidence: Confidence = None,
    source: Source = None,
    tier: Tier = None,
    cite: Cites = None,
    note_id: Annotated[str | None, typer.Option("--id", help="An id of your own.")] = None,
    as_json: AsJson = False,
) -> None:
    """Store a note."""
    from app.notes.schemas import NewNote

    fields = {"type": kind, "tags": tags, "confidence": confidence, "source": source, "tier": tier}
    new = request(NewNote, content=_text_or_stdin(content), note_id=note_id, evidence=_parse_citations(cite), **fields)
    show(with_core(lambda core: core.notes.book.write(user, new)), as_json, tables.print_note)


@commands.command()
def read(note_id: NoteId, user: User, as_of: AsOf = None, as_json: AsJson = False) -> None:
    """Show one note."""
    from app.notes.schemas import NoteQuery

    query = request(NoteQuery, as_of=as_of)
    show(with_core(lambda core: core.notes.book.read(user, note_id, query)), as_json, tables.print_note)


@commands.command("list")
def list_notes(
    user: User,
    tag: Tag = None,
    kind: Type = None,
    tier: Tier = None,
    status: Status = None,
    as_of: AsOf = None,
    limit: Limit = None,
    cursor: Annotated[str | None, typer.Option(help="From the page before.")] = None,
    as_json: AsJson = False,
) -> None:
    """List notes, the newest first."""
    from app.notes.schemas import NoteListQuery

    query = request(
        NoteListQuery, tag=tag, type=kind, tier=tier, status=status, as_of=as_of, page_size=limit, cursor=cursor
    )
    show(with_core(lambda core: core.notes.book.page(user, query)), as_json, tables.print_notes)


@commands.command()
def update(
    note_id: NoteId,
    user: User,
    content: Annotated[str | None, typer.Argument(help="The new text, if that changes.")] = None,
    kind: Type = None,
    tags: Tags = None,
    confidence: Confidence = None,
    source: Source = None,
    tier: Tier = None,
    status: Annotated[str | None, typer.Option(help="active or archived.")] = None,
    cite: Cites = None,
    as_json: AsJson = False,
) -> None:
    """Store a new version of a note."""
    from app.notes.schemas import NoteUpdate

    fields = {"type": kind, "tags": tags, "confidence": confidence, "source": source, "tier": tier, "status": status}
    change = request(NoteUpdate, content=content and _text_or_stdin(content), evidence=_parse_citations(cite), **fields)
    show(with_core(lambda core: core.notes.book.update(user, note_id, change)), as_json, tables.print_note)


@commands.command()
def delete(
    note_id: NoteId,
    user: User,
    erase: Annotated[bool, typer.Option("--erase", help="Also remove its history, for good.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete a note. `revert` brings it back."""
    from app.access.grant import OPERATOR
    from app.log.fields import Deletion

    deleted = with_core(lambda core: core.notes.book.delete(user, note_id, Deletion(erase=erase), OPERATOR))
    show(deleted, as_json, lambda _: print("Erased." if erase else "Deleted."))


@commands.command()
def search(
    query: str,
    user: User,
    tag: Tag = None,
    kind: Type = None,
    tier: Tier = None,
    status: Status = None,
    min_score: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    as_of: AsOf = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Search notes by meaning and keyword."""
    from app.notes.schemas import NoteSearch

    filters = {"tag": tag, "type": kind, "tier": tier, "status": status, "as_of": as_of}
    options = request(NoteSearch, query_text=query, min_score=min_score, top_k=limit, **filters)
    show(_with_vectors(user, lambda core: core.search_notes(user, options)), as_json, tables.print_hits)


@commands.command()
def history(note_id: NoteId, user: User, as_json: AsJson = False) -> None:
    """Show a note's last 200 versions."""
    from app.notes.schemas import NoteHistoryQuery

    query = NoteHistoryQuery(page_size=200)
    show(with_core(lambda core: core.notes.book.history(user, note_id, query)), as_json, tables.print_history)


@commands.command()
def revert(
    note_id: NoteId,
    user: User,
    version: Annotated[int | None, typer.Option(show_default="the previous")] = None,
    as_json: AsJson = False,
) -> None:
    """Go back to an earlier version."""
    from app.log.fields import Revert

    options = request(Revert, version=version)
    show(with_core(lambda core: core.notes.book.revert(user, note_id, options)), as_json, tables.print_note)


@commands.command()
def reinforce(note_id: NoteId, user: User, as_json: AsJson = False) -> None:
    """Mark a note as one that matters."""
    from app.log.fields import Change

    show(with_core(lambda core: core.notes.book.reinforce(user, note_id, Change())), as_json, tables.print_note)


@commands.command()
def relations(
    note_id: NoteId, user: User, kind: RelationType = None, limit: Limit = None, as_json: AsJson = False
) -> None:
    """Show a note's relations, each with its reason."""
    from app.notes.relations.graph import RelationQuery

    query = request(RelationQuery, type=kind, limit=limit)
    show(
        _with_vectors(user, lambda core: core.notes.graph.relations(user, note_id, query)),
        as_json,
        tables.print_relations,
    )


@commands.command()
def related(
    note_id: NoteId, user: User, kind: RelationType = None, limit: Limit = None, as_json: AsJson = False
) -> None:
    """Show the notes that a note is related to."""
    from app.notes.relations.graph import RelationQuery

    query = request(RelationQuery, type=kind, limit=limit)
    show(
        _with_vectors(user, lambda core: core.notes.graph.related(user, note_id, query)), as_json, tables.print_related
    )


@commands.command()
def graph(user: User, kind: RelationType = None, limit: Limit = None, as_json: AsJson = False) -> None:
    """Show the graph of a user's notes."""
    from app.notes.relations.graph import GraphQuery

    query = request(GraphQuery, type=kind, limit=limit)
    show(_with_vectors(user, lambda core: core.notes.graph.graph(user, query)), as_json, tables.print_graph)


@commands.command()
def resolve(
    note_id: NoteId,
    user: User,
    keep: Annotated[bool, typer.Option("--keep/--reject", help="Keep it and reject its rivals, or reject it.")] = True,
    both: Annotated[bool, typer.Option("--both", help="Keep all: they do not conflict.")] = False,
    saw: Annotated[
        list[str] | None,
        typer.Option(metavar="ID=VERSION", help="A note as you saw it. It refuses if others are involved."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Settle a conflict."""
    from app.notes.schemas import Resolution

    options = request(Resolution, keep="both" if both else keep, expected_versions=_parse_versions(saw))
    show(with_core(lambda core: core.notes.book.resolve(user, note_id, options)), as_json, tables.print_note)


@commands.command()
def dream(
    user: User,
    dry_run: DryRun = False,
    accept: Annotated[list[str] | None, typer.Option(help="A proposal to store as a note. May be repeated.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find duplicates, promote the notes that proved useful, and propose reflections."""
    from app.notes.dreams.schemas import DreamRequest

    options = request(DreamRequest, dry_run=dry_run, accept=accept)
    show(_with_vectors(user, lambda core: core.notes.dreamer.dream(user, options)), as_json, tables.print_dream)


@commands.command()
def expire(
    user: User,
    max_age_days: Annotated[float, typer.Option(help="Since a note was last changed or used.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Archive old notes that were seldom used."""
    from app.notes.dreams.schemas import ExpireRequest

    options = request(ExpireRequest, max_age_days=max_age_days, dry_run=dry_run)
    show(with_core(lambda core: core.notes.dreamer.expire(user, options)), as_json, tables.print_expired)


@commands.command()
def status(user: User, as_json: AsJson = False) -> None:
    """Count notes by type, tier and state."""
    show(with_core(lambda core: core.notes.status(user)), as_json, tables.print_status)


def _with_vectors(user: User, work: Callable[["Service"], Awaitable[Result]]) -> Result:
    """Run `work` once the user's notes are embedded. With no server running, nothing else would embed them."""

    async def embed_then_work(core: "Service") -> Result:
        await core.notes.vectors.embed_for(user, math.inf)
        return await work(core)

    return with_core(embed_then_work, embedder=True)


def _text_or_stdin(argument: str) -> str:
    from app.decoding import text_encoding

    if argument != "-":
        return argument
    data = sys.stdin.buffer.read()
    try:
        return data.decode(text_encoding(data)).replace("\r\n", "\n").strip()
    except UnicodeError as error:
        raise typer.BadParameter(f"the standard input is not text: {error}") from None


def _parse_citations(cites: list[str] | None) -> list[dict[str, str]] | None:
    if not cites:
        return None
    citations = []
    for cite in cites:
        message_id, separator, quote = cite.partition("=")
        if not separator:
            raise typer.BadParameter("write it as MESSAGE_ID=QUOTE", param_hint="--cite")
        citations.append({"message_id": message_id, "quote": quote})
    return citations


def _parse_versions(pairs: list[str] | None) -> dict[str, str] | None:
    """Split each ID=VERSION at its last `=`, since an id may hold one."""
    if not pairs:
        return None
    return {note_id: version for note_id, _, version in (pair.rpartition("=") for pair in pairs)}
