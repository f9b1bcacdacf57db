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
_POINTS_BACK = re.compile(r"(?:(?:he|she|they|it|that|his|her|their|but|so)\b|[他她它]|但|所以)", re.IGNORECASE)


def is_worth_marking(verdict: SentenceVerdict) -> bool:
    """Any change is marked, since to miss one is to go on serving what it replaced. A profile checks doubtful ones."""
    least = _LEAST_CHANCE_IF_VITAL if SUBJECTS[verdict.subject].is_vital else _LEAST_CHANCE
    return verdict.is_update or verdict.chance >= least


def lasting_statements(
    classifier: Classifier, content: str, spans: Sequence[Span], vectors: Mapping[Span, SentenceVector]
) -> list[SentenceVerdict]:
    """`spans` has the sentences, and for a short message also the whole. That counts only if no sentence does."""
    whole = spans[-1] if len(spans) > 1 and spans[-1].start == spans[0].start else None
    sentences = [span for span in spans if span != whole]
    found: list[SentenceVerdict] = []
    for previous, span in zip([None, *sentences], sentences, strict=False):
        if is_worth_marking(verdict := classifier.judge(content, span, vectors)):
            _add(found, verdict, previous, content)
    if not found and whole and is_worth_marking(verdict := classifier.judge(content, whole, vectors)):
        return [verdict]
    # "been on 50mg for two years" has its subject in the sentence before.
    if whole and len(found) == 1 and _is_fragment(found[0].span, content):
        return [found[0]._replace(span=Span(whole.start, found[0].span.end))]
    return found


def _is_fragment(span: Span, content: str) -> bool:
    return span.of(content)[0].islower() and not FIRST_PERSON.search(span.of(content).lower())


def _add(found: list[SentenceVerdict], verdict: SentenceVerdict, previous: Span | None, content: str) -> None:
    """A sentence is quoted with the one before if it goes on with that topic, or says "she" of someone named there."""
    last = found[-1] if found and previous and found[-1].span.end == previous.end else None
    points_back = _POINTS_BACK.match(verdict.span.of(content))
    goes_on = (
        last
        and min(last.chance, verdict.chance) >= _LEAST_CHANCE_IF_VITAL
        and SUBJECTS[last.subject].topic == SUBJECTS[verdict.subject].topic
    )
    joined = Span((last.span if last else previous or verdict.span).start, verdict.span.end)
    if not (points_back or goes_on) or not _is_short(content, joined):
        found.append(verdict)
    elif last:
        leading = max(last, verdict, key=lambda part: (SUBJECTS[part.subject].is_vital, part.chance))
        found[-1] = leading._replace(span=joined, is_update=last.is_update or verdict.is_update)
    else:
        found.append(verdict._replace(span=joined))


def _is_short(content: str, span: Span) -> bool:
    return span.end - span.start <= 8 * _JOINED_TOKENS and count_tokens(span.of(content)) <= _JOINED_TOKENS
