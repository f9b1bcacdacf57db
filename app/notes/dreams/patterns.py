"""What a dream sees among many notes: duplicates, and themes that could be a reflection."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from hashlib import blake2b
from typing import NamedTuple

from app.notes.conflicts.statements import particulars
from app.notes.dreams.promotion import NoteWithUsage
from app.notes.dreams.schemas import Duplicates, Proposal
from app.notes.schemas import NewNote
from app.text.analysis import is_chinese
from app.text.clean import one_line

THEME_SIMILARITY = 0.55
_DUPLICATE_SIMILARITY = 0.9
_LEAST_IN_THEME, _MOST_SOURCES, _MOST_QUOTED = 3, 20, 5
_MOST_PROPOSALS = 10
_QUOTED_CHARS = 150
_EDGE_PUNCTUATION = re.compile(r"(?<![\s.,;!。，；！])[\s.,;!。，；！]++$")

NotesById = Mapping[str, NoteWithUsage]


class ClosePair(NamedTuple):
    """Two notes that are close in meaning."""

    from_id: str
    to_id: str
    similarity: float


class _Theme(NamedTuple):
    tag: str | None  # None if the notes are close in meaning instead.
    note_ids: list[str]


def duplicates(notes: NotesById, close: Sequence[ClosePair], staged: Collection[str]) -> list[Duplicates]:
    """The groups of duplicates that hold a staged note.

    Duplicates are equal texts, and texts of the same meaning whose numbers, dates, names and negations also agree.
    """
    keepers: dict[str, str] = {}  # For each note, the one to keep of its group, which may be itself.
    by_text: dict[str, str] = {}
    near = _neighbours(close, _DUPLICATE_SIMILARITY)
    particulars_of = cache(lambda note_id: particulars(notes[note_id].content))
    for note in sorted(notes.values(), key=lambda note: (note.tier, note.number)):
        first_with_text = by_text.setdefault(_EDGE_PUNCTUATION.sub("", one_line(note.content).casefold()), note.note_id)
        alike_keepers = (
            other_id
            for other_id in near[note.note_id]
            if keepers.get(other_id) == other_id and particulars_of(other_id) == particulars_of(note.note_id)
        )
        keepers[note.note_id] = keepers.get(first_with_text) or next(alike_keepers, note.note_id)
    groups = defaultdict(list)
    for note_id, keeper in keepers.items():
        groups[keeper].append(note_id)
    return [
        Duplicates(keep=keeper, note_ids=group, content=notes[keeper].content)
        for keeper, group in groups.items()
        if len(group) > 1 and any(note_id in staged for note_id in group)
    ]


def proposals(
    notes: NotesById, close: Sequence[ClosePair], staged: Collection[str], reflected: list[list[str]]
) -> list[Proposal]:
    """A reflection to propose for each theme that holds a staged note.

    A theme is passed over if most of it is in an earlier proposal, or in one of `reflected`, which has the sources of
    each stored reflection.
    """
    proposed: list[Proposal] = []
    covered = [set(source_ids) for source_ids in reflected]
    for tag, members in sorted(_themes(notes, close), key=lambda theme: (theme.tag is None, -len(theme.note_ids))):
        sources = sorted(members, key=lambda note_id: -notes[note_id].number)[:_MOST_SOURCES]
        is_new = all(2 * len(earlier.intersection(sources)) <= len(sources) for earlier in covered)
        if len(proposed) < _MOST_PROPOSALS and is_new and any(note_id in staged for note_id in sources):
            proposed.append(_proposal(tag, len(members), [notes[note_id] for note_id in reversed(sources)]))
            covered.append(set(sources))
    return proposed


def _themes(notes: NotesById, close: Sequence[ClosePair]) -> Iterator[_Theme]:
    """Groups of notes that share a tag, and then groups that are close in meaning to one central note."""
    by_tag = defaultdict(list)
    for note in notes.values():
        for tag in note.tags:
            by_tag[tag].append(note.note_id)
    yield from (_Theme(tag, members) for tag, members in by_tag.items() if len(members) >= _LEAST_IN_THEME)
    near, taken = _neighbours(close, THEME_SIMILARITY), set()
    for centre in sorted(notes, key=lambda note_id: -len(near[note_id])):
        members = [note_id for note_id in (centre, *near[centre]) if note_id in notes and note_id not in taken]
        if centre not in taken and len(members) >= _LEAST_IN_THEME:
            taken.update(members)
            yield _Theme(None, members)


def _neighbours(close: Sequence[ClosePair], least: float) -> defaultdict[str, list[str]]:
    near = defaultdict(list)
    for first, second, similarity in close:
        if similarity >= least:
            near[first].append(second)
            near[second].append(first)
    return near


def _proposal(tag: str | None, size: int, sources: list[NoteWithUsage]) -> Proposal:
    """A reflection that only quotes its sources. Drawing a conclusion is left to the caller."""
    quoted = " ".join(_quotation(source.content) for source in sources[-_MOST_QUOTED:])
    lead = "反复出现的主题" if is_chinese(quoted) else "A recurring theme"
    content = f"{lead} ({tag}): {quoted}" if tag else f"{lead}: {quoted}"
    proposal_id = _proposal_id(content, [source.note_id for source in sources])
    note = NewNote(
        note_id=proposal_id,
        content=content,
        type="reflection",
        tags=[tag] if tag else [],
        confidence="low",
        source="agent_inferred",
        sources=[source.note_id for source in sources],
    )
    reason = f"{size} notes are tagged {tag}." if tag else f"{size} notes are close in meaning."
    return Proposal(proposal_id=proposal_id, reason=reason, note=note)


def quotes_sources(note_id: str, content: str, sources: Mapping[str, str]) -> bool:
    """Whether a note that is being stored holds words that a dream copied. `sources` has their texts by id."""
    is_as_proposed = note_id == _proposal_id(content, list(sources))
    return is_as_proposed or any(_quotation(text) in content for text in sources.values() if text)


def _quotation(content: str) -> str:
    text = one_line(content)
    return f"“{text[:_QUOTED_CHARS]}{'…' if len(text) > _QUOTED_CHARS else ''}”"


def _proposal_id(content: str, source_ids: list[str]) -> str:
    identity = "\n".join([content, *source_ids])
    return f"reflection-{blake2b(identity.encode(), digest_size=6).hexdigest()}"
