"""A sentence taken apart for comparing: its words, its values, whom it is about, and whether it denies."""

import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from app.notes.conflicts import cues
from app.notes.conflicts.values import Value, take_values
from app.text.analysis import UNSPACED_CHARACTER, tokenize
from app.text.chunking import sentences

_READ_CHARS, _MOST_SENTENCES, _SENTENCE_TOKENS = 1000, 5, 120
_CLAUSE_END = re.compile(r"[,;，；]|\b(?:but|though|although|because|and|when)\b")
_PARTICLE = re.compile(r"(?<=[a-z])-(in|out|up|down|off)\b")  # Joined on, so that check-in and check-out differ.
_SUBJECT_CHARS = 28  # A person who is named later in a sentence is not its subject.
_TITLE = re.compile(r"\b(Dr|Mrs?|Ms|Prof|St)\.")  # Its dot ends no sentence.
_CAPITALISED = re.compile(r"\b[A-Z][a-z]+\b")
# Matches the opening in which a number names the subject and is no value, as in "Invoice 41 is paid" or 一号仓库.
_LABELLED = re.compile(
    r".{0,40}?(?= (?:is|are|has|was|were)\b)|(?:the )?[a-z]+(?<![sd])(?<!have)(?<!am) #?\d+(?= [a-z])"
    r"|.{0,30}(?:number |#)\d|.{0,8}?第.(?!季度).{0,2}|\w{1,3}号(?=\w)|.{0,8}[\d日]的|.{0,12}?的(?=.+[是为])",
    re.DOTALL,
)
_POSSESSOR = re.compile(r"([A-Z][a-z]+)(?:'s\b| (?:is|has|was|does|no longer|never|will|can|\w+n't|[a-z]+s)\b)")

Words = frozenset[str]


class Clause(NamedTuple):
    words: Words
    denies: bool


class Slot(NamedTuple):
    """ "The lead is Ada", or "Ada lives in Oslo": a relation that has one object at a time."""

    relation: str
    subject: Words
    object: Words


@dataclass(frozen=True)
class Statement:
    text: str  # In lower case.
    clauses: list[Clause]
    values: list[Value]
    labels: Words  # The people and numbers that say which subject it is.
    name: str | None  # What it begins with, if that may be a name.
    slot: Slot | None

    @property
    def words(self) -> Words:
        return frozenset().union(*(clause.words for clause in self.clauses))

    @property
    def kinds_and_values(self) -> set[tuple[str, str | float]]:
        """Its values without their places in the text, so that those of two statements can be compared."""
        return {(value.kind, value.value) for value in self.values}

    def says(self, cue: re.Pattern[str]) -> bool:
        return bool(cue.search(self.text))

    def denies(self, words: Words) -> bool:
        """Whether the clause that holds most of `words` is a denial."""
        return max(self.clauses, key=lambda clause: len(clause.words & words)).denies


class Particulars(NamedTuple):
    """What two wordings of one fact must agree in."""

    values: set[tuple[str, str | float]]
    names: set[str]
    labels: list[Words]
    denials: int


def statements(note: str) -> list[Statement]:
    """The opening sentences of a note's text, taken apart. Questions state nothing, and are left out."""
    text = unicodedata.normalize("NFKC", note[:_READ_CHARS]).replace("’", "'")
    text = _TITLE.sub(r"\1", text)
    sentence_texts = [span.of(text) for span in sentences(text, _SENTENCE_TOKENS)]
    return [_statement(sentence) for sentence in sentence_texts[:_MOST_SENTENCES] if not sentence.endswith("?")]


def particulars(note: str) -> Particulars:
    stated = statements(note)
    # The first letter is skipped, because the first word has a capital whether or not it is a name.
    capitalised = _CAPITALISED.findall(note[1:_READ_CHARS])
    return Particulars(
        values={value for statement in stated for value in statement.kinds_and_values},
        names=set(capitalised) - {"User"},
        labels=[statement.labels for statement in stated],
        denials=sum(clause.denies for statement in stated for clause in statement.clauses),
    )


def _statement(sentence: str) -> Statement:
    text = _PARTICLE.sub(r"\1", sentence.lower())
    values, rest = take_values(text)
    subject_end = match.end() if (match := _LABELLED.match(text)) else 0
    numbers = {f"{value.kind}:{value.value}" for value in values if value.start < subject_end}
    people = {match[0] for match in cues.PERSON.finditer(text) if len(text[: match.start()].encode()) < _SUBJECT_CHARS}
    return Statement(
        text=text,
        clauses=[_clause(part) for part in _CLAUSE_END.split(rest)],
        values=[value for value in values if value.start >= subject_end] + _class_values(text),
        labels=frozenset(numbers | people),
        name=_opening_name(sentence),
        slot=_slot(rest),
    )


def _opening_name(sentence: str) -> str | None:
    """The name that the sentence may begin with: an English one as its stem, and a Chinese one whole."""
    if match := _POSSESSOR.match(sentence):
        return min(words_of(match[1].lower()), default=None)
    match = cues.CHINESE_NAME.match(sentence)
    return match[0] if match and words_of(match[0]) else None


def _class_values(text: str) -> list[Value]:
    return [
        Value(kind, match[0], match.start())
        for kind, members in cues.CLASSES.items()
        for match in members.finditer(text)
    ]


def _clause(text: str) -> Clause:
    """The clause's words in their positive form. It denies if it has an odd number of negations."""
    denials = len(cues.NEGATION.findall(text))
    for positive, pattern in cues.OPPOSITES:
        text, count = pattern.subn(f" {positive} ", text)
        denials += count
    text, undone = cues.UNDONE.subn("", text)
    for positive, pattern in cues.SYNONYMS:
        text = pattern.sub(f" {positive} ", text)
    for members in cues.CLASSES.values():
        text = members.sub(" ", text)
    return Clause(words_of(text), (denials + undone) % 2 == 1)


def words_of(text: str) -> Words:
    """Stems, and single characters of Chinese, without cues and common words."""
    for cue in (cues.NEGATION, cues.CHANGE, cues.FILLER):
        text = cue.sub(" ", text)
    return frozenset(token.terms[0 if token.unspaced else -1] for token in tokenize(text) if not token.common)


def weight(words: Words) -> float:
    """How many words these amount to. A Chinese character counts as half a word."""
    return sum(0.5 if UNSPACED_CHARACTER.match(word) else 1 for word in words)


def _slot(text: str) -> Slot | None:
    for relation, pattern in cues.RELATIONS:
        if match := pattern.search(text):
            return Slot(relation, words_of(text[: match.start()]), _object(text[match.end() :]))
    if (match := cues.COPULA.search(text)) and cues.SINGLE.search(text[: match.start()]):
        return Slot("is", words_of(text[: match.start()]), _object(text[match.end() :]))
    for relation, form in (("place", cues.PLACED), ("over", cues.PREFERRED), ("is", cues.USED_AS)):
        if (match := form.match(text)) and (relation != "is" or cues.SINGLE.search(match["subject"])):
            return Slot(relation, words_of(match["subject"]), _object(match["object"]))
    return None


def _object(text: str) -> Words:
    return words_of(_CLAUSE_END.split(text)[0])
