"""What a dream sees among many notes: duplicates, and themes that could be a reflection."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from hashlib import blake2b

from app.notes.conflicts.statements import particulars
from app.notes.dreams.promotion import Dreamt
from app.notes.dreams.schemas import Duplicates, Proposal
from app.notes.schemas import NewNote
from app.text.analysis import is_chinese
from app.text.clean import one_line

_THEME_LEADS = ("A recurring theme", "反复出现的主题")
THEME_SIMILARITY = 0.55
_DUPLICATE_SIMILARITY = 0.9
_LEAST_IN_THEME, _MOST_SOURCES, _QUOTED = 3, 20, 5
_MOST_PROPOSALS = 10
_QUOTED_CHARS = 150
_EDGE_PUNCTUATION = re.compile(r"(?<![\s.,;!。，；！])[\s.,;!。，；！]++$")

Notes = Mapping[str, Dreamt]
Closeness = Sequence[tuple[str, str, float]]


def duplicates(notes: Notes, close: Closeness, staged: Collection[str]) -> list[Duplicates]:
    """Equal texts, and those of the same meaning whose numbers, dates, names and negations also agree."""
    keepers: dict[str, str] = {}
    by_text: dict[str, str] = {}
    near = _neighbours(close, _DUPLICATE_SIMILARITY)
    facts = cache(lambda note_id: particulars(notes[note_id].content))
    for note in sorted(notes.values(), key=lambda each: (each.tier, each.number)):
        same = by_text.setdefault(_EDGE_PUNCTUATION.sub("", one_line(note.content).casefold()), note.note_id)
        alike = (
            each for each in near[note.note_id] if keepers.get(each) == each and facts(each) == facts(note.note_id)
        )
        keepers[note.note_id] = keepers.get(same) or next(alike, note.note_id)
    groups = defaultdict(list)
    for note_id, keeper in keepers.items():
        groups[keeper].append(note_id)
    return [
        Duplicates(keep=keeper, note_ids=group, content=notes[keeper].content)
        for keeper, group in groups.items()
        if len(group) > 1 and any(each in staged for each in group)
    ]


def proposals(notes: Notes, close: Closeness, staged: Collection[str], reflected: list[list[str]]) -> list[Proposal]:
    """A theme is passed over if most of it is in a reflection already, or in a proposal before it."""
    found: list[Proposal] = []
    covered = [set(each) for each in reflected]
    for tag, members in sorted(_themes(notes, close), key=lambda theme: (theme[0] is None, -len(theme[1]))):
        sources = sorted(members, key=lambda note_id: -notes[note_id].number)[:_MOST_SOURCES]
        is_new = all(2 * len(each.intersection(sources)) <= len(sources) for each in covered)
        if len(found) < _MOST_PROPOSALS and is_new and any(each in staged for each in sources):
            found.append(_proposal(tag, len(members), [notes[each] for each in reversed(sources)]))
            covered.append(set(sources))
    return found


def _themes(notes: Notes, close: Closeness) -> Iterator[tuple[str | None, list[str]]]:
    by_tag = defaultdict(list)
    for note in notes.values():
        for tag in note.tags:
            by_tag[tag].append(note.note_id)
    yield from ((tag, members) for tag, members in by_tag.items() if len(members) >= _LEAST_IN_THEME)
    near, taken = _neighbours(close, THEME_SIMILARITY), set()
    for centre in sorted(notes, key=lambda note_id: -len(near[note_id])):
        members = [each for each in (centre, *near[centre]) if each in notes and each not in taken]
        if centre not in taken and len(members) >= _LEAST_IN_THEME:
            taken.update(members)
            yield None, members


def _neighbours(close: Closeness, least: float) -> defaultdict[str, list[str]]:
    near = defaultdict(list)
    for first, second, similarity in close:
        if similarity >= least:
            near[first].append(second)
            near[second].append(first)
    return near


def _proposal(tag: str | None, size: int, sources: list[Dreamt]) -> Proposal:
    """It only gathers what the notes say. Drawing a conclusion is left to the caller."""
    quoted = " ".join(_quotation(source.content) for source in sources[-_QUOTED:])
    lead = _THEME_LEADS[is_chinese(quoted)] + (f" ({tag})" if tag else "")
    content = f"{lead}: {quoted}"
    proposal_id = _proposal_id(content, [source.note_id for source in sources])
    note = NewNote(
        note_id=proposal_id,
        content=content,
        type="reflection",
        tags=[tag] if tag else [],
        confidence="low",
        source="agent_inferred",
        sources=[each.note_id for each in sources],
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
