"""Notes, printed for people."""

from __future__ import annotations

from typing import TYPE_CHECKING

from app.cli.common import say, table

if TYPE_CHECKING:
    from app.log.schemas import Page
    from app.notes.dreams.schemas import DreamReport, Expired
    from app.notes.relations.graph import Graph, RelatedNotes, Relations
    from app.notes.schemas import Note, NoteHits, NoteRevision, NotesStatus


def note(shown: Note) -> None:
    facts = {
        "id": shown.note_id,
        "version": f"{shown.version} ({shown.operation}, {shown.updated_at:%Y-%m-%d %H:%M} UTC)",
        "status": shown.status,
        "tier": shown.tier,
        "type": shown.type,
        "tags": ", ".join(shown.tags),
        "source": f"{shown.source}, {shown.confidence} confidence",
        "evidence": "; ".join(f"{each.message_id}: “{each.quote}”" for each in shown.evidence),
        "erased citations": shown.erased_citations,
        "conflicts with": ", ".join(shown.conflicts_with),
        "withdrawn sources": ", ".join(shown.withdrawn_sources),
        "suggested winner": shown.suggested_winner,
    }
    say("\n".join([shown.content, *(f"  {name}: {value}" for name, value in facts.items() if value)]))


def notes(page: Page[Note]) -> None:
    rows = ((each.note_id, each.status, each.tier, each.type, each.content) for each in page.items)
    table(["Id", "Status", "Tier", "Type", "Content"], rows, "No notes.")
    if page.next_cursor:
        say(f"More: --cursor {page.next_cursor}")


def hits(found: NoteHits) -> None:
    rows = ((f"{each.score:.2f}", each.note_id, each.status, each.content) for each in found.items)
    table(["Score", "Id", "Status", "Content"], rows, "No note matches.")


def history(page: Page[NoteRevision]) -> None:
    rows = ((n.version, f"{n.updated_at:%Y-%m-%d %H:%M:%S}", n.operation, n.status, n.content) for n in page.items)
    table(["Version", "Time (UTC)", "Operation", "Status", "Content"], rows)


def relations(found: Relations) -> None:
    causal = {True: "caused by", False: "causes"}
    rows = (
        (causal[each.from_id == each.note_id] if each.type == "causal" else each.type, each.note_id, each.reason)
        for each in found.items
    )
    table(["Type", "Note", "Reason"], rows, "No relations.")


def related(found: RelatedNotes) -> None:
    rows = ((n.note_id, ", ".join(each.type for each in n.relations), n.content) for n in found.items)
    table(["Id", "Relations", "Content"], rows, "No related notes.")


def graph(found: Graph) -> None:
    say(f"{found.node_count} notes, {found.edge_count} relations{_counts(found.edges_by_type, ' ({})')}")
    table(
        ["Type", "From", "To", "Reason"],
        ((each.type, each.from_id, each.to_id, each.reason) for each in found.edges),
        "",
    )


def dream(report: DreamReport) -> None:
    light, deep, rem = report.light, report.deep, report.rem
    say(f"Light: {light.staged} notes staged, {light.duplicate_groups} groups of duplicates")
    for group in light.duplicates:
        say(f"  {', '.join(group.note_ids)}: {group.content}")
    say(f"Deep: {len(deep.promoted)} {'would be ' * report.dry_run}promoted, at a score of {deep.threshold} or more")
    rows = (
        (f"{each.score:.2f}{'*' * each.promoted}", *(f"{value:.2f}" for value in each.signals.values()), each.content)
        for each in deep.candidates[:20]
    )
    table(["Score", *(name[:5].title() for name in deep.weights), "Content"], rows, "")
    say(f"REM: {len(rem.proposals)} reflections proposed{_counts(rem.relations, '. Relations: {}')}")
    for each in rem.proposals:
        say(f"  --accept {each.proposal_id}\n    {each.reason} {each.note.content}")
    for note_id in rem.accepted:
        say(f"  {'Would store' if report.dry_run else 'Stored'} {note_id}")


def expired(result: Expired) -> None:
    say("\n".join([f"{'Would archive' if result.dry_run else 'Archived'} {result.count} notes.", *result.note_ids]))


def status(counted: NotesStatus) -> None:
    say(f"{counted.total} notes, {counted.open_conflicts} open conflicts")
    groups = {"status": counted.by_status, "type": counted.by_type, "tier": counted.by_tier}
    table(["By", "Counts"], ((name, _counts(counts, "{}")) for name, counts in groups.items() if counts), "")


def _counts(counts: dict[str, int], form: str) -> str:
    return form.format(", ".join(f"{name} {count}" for name, count in counts.items())) if counts else ""
