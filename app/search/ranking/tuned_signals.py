"""The signals that come from the tuned model: how much the question needs a sentence, and what kind each is."""

from collections.abc import Iterator

import numpy as np

from app.models.kinds import Kind
from app.models.tuning import BORDER_COSINE
from app.search.ranking.pool import Floats, Pool, Sentences
from app.search.ranking.question import Question

# A cosine this far above the border is a sure match.
_SURE_MARGIN = 0.25
_SHARPNESS = 15
_PENDING_STATES = 0.5  # Stands in for `Sentences.states` where a message is not yet read.


def need(sentences: Sentences, meaning: Floats) -> Floats:
    """How much the question needs each message: 0 at the border, and about 1 for a sure match.

    A message that is not yet read goes by its plain meaning.
    """
    return np.where(np.isnan(sentences.cosine), meaning - 0.8, (sentences.cosine - BORDER_COSINE) / _SURE_MARGIN)


def need_signals(pool: Pool, sentences: Sentences, question: Question, needed: Floats) -> Iterator[tuple[str, Floats]]:
    is_user = pool.roles == "user"
    best = needed[is_user].max() if is_user.any() else needed.max()
    odds = np.exp(_SHARPNESS * _SURE_MARGIN * np.minimum(needed - best, 0))
    states = np.where(np.isnan(sentences.cosine), _PENDING_STATES, sentences.states)
    about_life = question.kind(Kind.ASK, Kind.REQUEST)
    yield "need.sentence", needed
    yield "need.near_best", odds
    yield "need.share", odds / odds.sum()
    yield "need.best_of_all", np.full(len(needed), best)
    yield "need.when_asked_of_life", needed * about_life
    yield "need.when_requested", needed * question.kind(Kind.REQUEST)
    yield "kind.states", states
    yield "kind.states_when_asked_of_life", states * about_life
    yield "kind.match_states", sentences.of_best(Kind.SAID, Kind.UPDATE)
    yield "kind.update", sentences.of_best(Kind.UPDATE)
    yield "kind.someone_else", sentences.of_best(Kind.OTHER)
    yield "kind.unreal_or_pasted", sentences.of_best(Kind.UNREAL, Kind.PASTED)
    yield "kind.task", sentences.of_best(Kind.GENERAL, Kind.REQUEST)
    yield "kind.question", sentences.of_best(Kind.ASK, Kind.FOLLOWUP, Kind.PROMPT)
    yield "kind.empty", sentences.of_best(Kind.UNKNOWN, Kind.FILLER)
    yield "kind.reply_when_asked_of_talk", ~is_user * question.kind(Kind.TALK)
    for name, kind in (("life", Kind.ASK), ("request", Kind.REQUEST), ("talk", Kind.TALK), ("trivia", Kind.GENERAL)):
        yield f"asked.{name}", np.full(len(needed), question.kind(kind))
