"""Notes, printed for people."""

from __future__ import annotations

from typing import TYPE_CHECKING

from app.cli.common import say, table

if TYPE_CHECKING:
    from app.log.schemas import Page
    from app.notes.dreams.schemas import DreamReport, Expired
    from app.notes.relations.graph import Graph, RelatedNotes, Relations
    from app.notes.schemas import Note, NoteHits, NoteRevision, NotesStatus


_SHOWN_CANDIDATES = 20


def print_note(note: Note) -> None:
    facts = {
        "id": note.note_id,
        "version": f"{note.version} ({note.operation}, {note.updated_at:%Y-%m-%d %H:%M} UTC)",
        "status": note.status,
        "tier": note.tier,
        "type": note.type,
        "tags": ", ".join(note.tags),
        "source": f"{note.source}, {note.confidence} confidence",
        "evidence": "; ".join(f"{citation.message_id}: “{citation.quote}”" for citation in note.evidence),
        "erased citations": note.erased_citations,
        "conflicts with": ", ".join(note.conflicts_with),
        "withdrawn sources": ", ".join(note.withdrawn_sources),
        "suggested winner": note.suggested_winner,
    }
    say("\n".join([note.content, *(f"  {name}: {value}" for name, value in facts.items() if value)]))


def print_notes(page: Page[Note]) -> None:
    rows = ((note.note_id, note.status, note.tier, note.type, note.content) for note in page.items)
    table(["Id", "Status", "Tier", "Type", "Content"], rows, "No notes.")
    if page.next_cursor:
        say(f"More: --cursor {page.next_cursor}")


def print_hits(hits: NoteHits) -> None:
    rows = ((f"{hit.score:.2f}", hit.note_id, hit.status, hit.content) for hit in hits.items)
    table(["Score", "Id", "Status", "Content"], rows, "No note matches.")


def print_history(page: Page[NoteRevision]) -> None:
    rows = (
        (
            revision.version,
            f"{revision.updated_at:%Y-%m-%d %H:%M:%S}",
            revision.operation,
            revision.status,
            revision.content,
        )
        for revision in page.items
    )
    table(["Version", "Time (UTC)", "Operation", "Status", "Content"], rows)


def print_relations(relations: Relations) -> None:
    rows = []
    for relation in relations.items:
        label: str = relation.type
        if relation.type == "causal":
            label = "caused by" if relation.from_id == relation.note_id else "causes"
        rows.append((label, relation.note_id, relation.reason))
    table(["Type", "Note", "Reason"], rows, "No relations.")


def print_related(related: RelatedNotes) -> None:
    rows = (
        (note.note_id, ", ".join(relation.type for relation in note.relations), note.content) for note in related.items
    )
    table(["Id", "Relations", "Content"], rows, "No related notes.")


def print_graph(graph: Graph) -> None:
    by_type = f" ({_counts(graph.edges_by_type)})" if graph.edges_by_type else ""
    say(f"{graph.node_count} notes, {graph.edge_count} relations{by_type}")
    rows = ((edge.type, edge.from_id, edge.to_id, edge.reason) for edge in graph.edges)
    table(["Type", "From", "To", "Reason"], rows, "")


def print_dream(report: DreamReport) -> None:
    light, deep, rem = report.light, report.deep, report.rem
    say(f"Light: {light.staged} notes staged, {light.duplicate_groups} groups of duplicates")
    for group in light.duplicates:
        say(f"  {', '.join(group.note_ids)}: {group.content}")

    verb = "would be promoted" if report.dry_run else "promoted"
    say(f"Deep: {len(deep.promoted)} {verb}, at a score of {deep.threshold} or more")
    rows = []
    for candidate in deep.candidates[:_SHOWN_CANDIDATES]:
        star = "*" if candidate.promoted else ""
        signals = [f"{value:.2f}" for value in candidate.signals.values()]
        rows.append([f"{candidate.score:.2f}{star}", *signals, candidate.content])
    table(["Score", *(name[:5].title() for name in deep.weights), "Content"], rows, "")

    relations = f". Relations: {_counts(rem.relations)}" if rem.relations else ""
    say(f"REM: {len(rem.proposals)} reflections proposed{relations}")
    for proposal in rem.proposals:
        say(f"  --accept {proposal.proposal_id}\n    {proposal.reason} {proposal.note.content}")
    for note_id in rem.accepted:
        say(f"  {'Would store' if report.dry_run else 'Stored'} {note_id}")


def print_expired(result: Expired) -> None:
    say("\n".join([f"{'Would archive' if result.dry_run else 'Archived'} {result.count} notes.", *result.note_ids]))


def print_status(status: NotesStatus) -> None:
    say(f"{status.total} notes, {status.open_conflicts} open conflicts")
    groups = {"status": status.by_status, "type": status.by_type, "tier": status.by_tier}
    table(["By", "Counts"], ((name, _counts(counts)) for name, counts in groups.items() if counts), "")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
