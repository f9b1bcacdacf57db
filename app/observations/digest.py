"""The stand-in for a model: it keeps the sentences likeliest to matter later, as they were said."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import date

from app.log.message import Message
from app.observations.observation import Observation, passages, total_tokens
from app.text.analysis import tokenize
from app.text.chunking import sentences
from app.text.traits import Trait, traits_of

_SENTENCE_TOKENS = 60
_TRAIT_WEIGHTS = {Trait.FIRST_PERSON: 1.0, Trait.NUMBER: 0.4, Trait.TELLS_TIME: 0.4, Trait.ASKS: -0.8}
_USER_WEIGHT = 1.0
_RARITY_WEIGHT = 2.0
_ENOUGH_WORDS = 3  # With fewer, a sentence is a greeting or a nod.
_ANY_DAY = date(2000, 1, 1)


def digest(messages: Sequence[Message], max_tokens: int) -> list[Observation]:
    quotes = [
        Observation.of(span.of(message.content), [(message, span)], is_quote=True)
        for message in messages
        for passage in passages(message)
        for span in sentences(message.content, _SENTENCE_TOKENS, passage)
        if any(tokenize(span.of(message.content)))
    ]
    return keep_best(quotes, max_tokens)


def keep_best(observations: Sequence[Observation], max_tokens: int) -> list[Observation]:
    """Those that fit, and at least one, in their order. Of equal texts the last stays."""
    distinct = sorted({each.text: at for at, each in enumerate(observations)}.values())
    if total_tokens([observations[at] for at in distinct]) <= max_tokens:
        return [observations[at] for at in distinct]
    words = [{token.terms[0] for token in tokenize(each.text) if not token.common} for each in observations]
    spread = Counter(word for each in words for word in each)
    kept: list[int] = []
    for at in sorted(distinct, key=lambda at: -_salience(observations[at], words[at], spread)):
        if not kept or observations[at].tokens <= max_tokens:
            kept.append(at)
            max_tokens -= observations[at].tokens
    return [observations[at] for at in sorted(kept)]


def _salience(observation: Observation, words: set[str], spread: Counter[str]) -> float:
    flags = traits_of(observation.text, _ANY_DAY).flags
    form = sum(weight for trait, weight in _TRAIT_WEIGHTS.items() if flags & trait)
    rarity = sum(1 / math.sqrt(spread[word]) for word in words) / max(1, len(words))
    return (1 + form + _USER_WEIGHT * observation.by_user + _RARITY_WEIGHT * rarity) * min(
        1, len(words) / _ENOUGH_WORDS
    )
