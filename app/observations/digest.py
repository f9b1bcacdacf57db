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
    """The sentences of these messages that are most worth keeping, as observations that quote them."""
    quotes = [
        Observation.of(span.of(message.content), [(message, span)], is_quote=True)
        for message in messages
        for passage in passages(message)
        for span in sentences(message.content, _SENTENCE_TOKENS, passage)
        if any(tokenize(span.of(message.content)))
    ]
    return keep_best(quotes, max_tokens)


def keep_best(observations: Sequence[Observation], max_tokens: int) -> list[Observation]:
    """The most salient observations that fit, and at least one, in their order. Of equal texts the last stays."""
    distinct = sorted({observation.text: index for index, observation in enumerate(observations)}.values())
    if total_tokens([observations[index] for index in distinct]) <= max_tokens:
        return [observations[index] for index in distinct]
    word_sets = [_words(observation) for observation in observations]
    spread = Counter(word for words in word_sets for word in words)
    kept: list[int] = []
    room = max_tokens
    for index in sorted(distinct, key=lambda index: -_salience(observations[index], word_sets[index], spread)):
        if not kept or observations[index].tokens <= room:
            kept.append(index)
            room -= observations[index].tokens
    return [observations[index] for index in sorted(kept)]


def _words(observation: Observation) -> set[str]:
    return {token.terms[0] for token in tokenize(observation.text) if not token.common}


def _salience(observation: Observation, words: set[str], spread: Counter[str]) -> float:
    """How likely the observation is to matter later. `spread` counts the observations that hold each word."""
    flags = traits_of(observation.text, _ANY_DAY).flags
    form = sum(weight for trait, weight in _TRAIT_WEIGHTS.items() if flags & trait)
    rarity = sum(1 / math.sqrt(spread[word]) for word in words) / max(1, len(words))
    substance = min(1, len(words) / _ENOUGH_WORDS)
    return (1 + form + _USER_WEIGHT * observation.by_user + _RARITY_WEIGHT * rarity) * substance
