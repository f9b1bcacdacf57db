"""The parts of one message that go into the profile's index."""

import re
from collections.abc import Mapping, Sequence

from app.profile.classifier import Classifier, SentenceVerdict
from app.profile.features import SentenceVector
from app.profile.subjects import SUBJECTS
from app.text.chunking import Span
from app.text.tokens import count_tokens
from app.text.traits import FIRST_PERSON

# A false line is believed at every turn, and a missed one can still be found by a search.
_LEAST_CHANCE, _LEAST_CHANCE_IF_VITAL = 0.7, 0.62

_JOINED_TOKENS = 80
_JOINED_CHARS = 8 * _JOINED_TOKENS  # Checked first, so that the tokens of a long text are never counted.
_REFERS_BACK = re.compile(r"(?:(?:he|she|they|it|that|his|her|their|but|so)\b|[他她它]|但|所以)", re.IGNORECASE)


def is_worth_marking(verdict: SentenceVerdict) -> bool:
    """Whether the sentence is likely enough to be lasting, or is an update.

    Every update is marked, since to miss one is to go on serving what it replaced. Doubtful ones are checked when a
    profile is chosen.
    """
    least = _LEAST_CHANCE_IF_VITAL if SUBJECTS[verdict.subject].is_vital else _LEAST_CHANCE
    return verdict.is_update or verdict.chance >= least


def lasting_statements(
    classifier: Classifier, content: str, spans: Sequence[Span], vectors: Mapping[Span, SentenceVector]
) -> list[SentenceVerdict]:
    """The verdicts on the parts of a message that are worth marking.

    `spans` has its sentences, and for a short message also the whole, which is judged only if no sentence passes.
    """
    whole = spans[-1] if len(spans) > 1 and spans[-1].start == spans[0].start else None
    sentences = [span for span in spans if span != whole]
    statements: list[SentenceVerdict] = []
    for previous, span in zip([None, *sentences], sentences, strict=False):
        if is_worth_marking(verdict := classifier.judge(content, span, vectors)):
            _add_or_join(statements, verdict, previous, content)
    if not statements and whole and is_worth_marking(verdict := classifier.judge(content, whole, vectors)):
        return [verdict]
    # A fragment such as "been on 50mg for two years" is quoted with what comes before it, which names its subject.
    if whole and len(statements) == 1 and _is_fragment(statements[0].span, content):
        return [statements[0]._replace(span=Span(whole.start, statements[0].span.end))]
    return statements


def _is_fragment(span: Span, content: str) -> bool:
    return span.of(content)[0].islower() and not FIRST_PERSON.search(span.of(content).lower())


def _add_or_join(
    statements: list[SentenceVerdict], verdict: SentenceVerdict, previous: Span | None, content: str
) -> None:
    """Adds a sentence to `statements`, joined to the sentence before if it keeps to its topic or refers back to it."""
    previous_statement = None
    start = previous.start if previous else verdict.span.start
    if statements and previous and statements[-1].span.end == previous.end:
        previous_statement = statements[-1]
        start = previous_statement.span.start
    joined = Span(start, verdict.span.end)
    refers_back = _REFERS_BACK.match(verdict.span.of(content))
    keeps_to_topic = previous_statement and _keeps_to_topic(previous_statement, verdict)
    if not (refers_back or keeps_to_topic) or not _is_short(content, joined):
        statements.append(verdict)
    elif previous_statement:
        stronger = max(previous_statement, verdict, key=lambda part: (SUBJECTS[part.subject].is_vital, part.chance))
        statements[-1] = stronger._replace(span=joined, is_update=previous_statement.is_update or verdict.is_update)
    else:
        statements.append(verdict._replace(span=joined))


def _keeps_to_topic(first: SentenceVerdict, second: SentenceVerdict) -> bool:
    are_likely = min(first.chance, second.chance) >= _LEAST_CHANCE_IF_VITAL
    return are_likely and SUBJECTS[first.subject].topic == SUBJECTS[second.subject].topic


def _is_short(content: str, span: Span) -> bool:
    return span.end - span.start <= _JOINED_CHARS and count_tokens(span.of(content)) <= _JOINED_TOKENS
