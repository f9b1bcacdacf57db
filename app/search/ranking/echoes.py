"""Messages that match a question well and are no evidence for it: the question itself, and "I don't know".

Chat apps store a question before they ask it. Left among the candidates it would be the best match by every
measure, and all that is measured against the best would shrink.
"""

from dataclasses import replace

import numpy as np

from app.models.kinds import Kind
from app.search.ranking.pool import Bools, Pool, Sentences
from app.search.ranking.question import MOST_TERMS, Question
from app.text.traits import Trait

_SAME_TEXT_COSINE = 0.98
_REWORDED_COSINE = 0.85
_STATES_NOTHING = 0.3
_ASKS_OF_LIFE = 0.4  # From this probability on, a message counts as the user asking about their own past.
# A longer reply may open with an apology and still go on to answer.
_LONGEST_EMPTY_REPLY = 70
_UNRELATED_COSINE = 0.1  # Between a question and a statement, by the tuned model.


def find_echoes(pool: Pool, question: Question) -> Bools:
    echoes = _repeats(pool, question)
    if pool.sentences:
        echoes &= ~_differs_and_states(pool, pool.sentences)
        echoes |= _tells_nothing(pool, pool.sentences, question)
        echoes |= _empty_replies(pool, pool.sentences, echoes)
    # The stored question itself, and the messages that a follow-up was read with, match by construction.
    question_seqs = {*question.earlier_seqs, question.stored_seq}
    is_part_of_question: Bools = np.array([seq in question_seqs for seq in pool.seqs], dtype=bool)
    return echoes | is_part_of_question


def telling_messages(pool: Pool, question: Question) -> Bools:
    """Of the messages that a follow-up was read with, those that may answer it too: "My sister Ann is a vet"."""
    is_earlier = np.isin(pool.seqs, question.earlier_seqs) & (pool.roles == "user") & ~_repeats(pool, question)
    is_statement = pool.sentences.states > 0.5 if pool.sentences else ~pool.has(Trait.ASKS)
    is_telling: Bools = is_earlier & is_statement
    return is_telling


def without_matches(pool: Pool, echoes: Bools) -> Pool:
    """The pool as it would be if the echoes matched nothing."""
    if not echoes.any():
        return pool
    by_term = pool.words.by_term * ~echoes[:, None]
    known = by_term.sum(axis=0) > 0
    weights = {term: weight for (term, weight), kept in zip(pool.words.weights.items(), known, strict=True) if kept}
    words = replace(pool.words, weights=weights, by_term=by_term[:, known], bm25=pool.words.bm25 * ~echoes)
    meanings, sentences = pool.meanings, pool.sentences
    if meanings:
        meanings = replace(
            meanings,
            cosine=np.where(echoes, meanings.usual, meanings.cosine),
            opening_cosine=np.where(echoes, meanings.usual, meanings.opening_cosine),
        )
    if sentences:
        sentences = replace(sentences, cosine=np.where(echoes, _UNRELATED_COSINE, sentences.cosine))
    return replace(pool, words=words, meanings=meanings, sentences=sentences)


def _repeats(pool: Pool, question: Question) -> Bools:
    """Questions that have all the words of this one and hardly any more. This needs no model."""
    has_every_term = (pool.words.by_term > 0).sum(axis=1) >= max(1, min(len(question.terms), MOST_TERMS))
    is_question = pool.has(Trait.ASKS) | (_is_same_text(pool) & question.is_question)
    repeats: Bools = has_every_term & is_question & (pool.length <= question.length + 1)
    return repeats


def _is_same_text(pool: Pool) -> Bools:
    return pool.meanings.cosine > _SAME_TEXT_COSINE if pool.meanings else np.zeros(len(pool.seqs), dtype=bool)


def _differs_and_states(pool: Pool, sentences: Sentences) -> Bools:
    """Statements that only resemble the question: "I keep bees, ok?" has the words of "Do I keep bees?", and answers
    it.
    """
    return ~_is_same_text(pool) & (sentences.states > 1 - _STATES_NOTHING)


def _tells_nothing(pool: Pool, sentences: Sentences, question: Question) -> Bools:
    """The user's messages that state no fact, and that only ask something or say that the user does not know."""
    is_user, states_nothing = pool.roles == "user", sentences.states < _STATES_NOTHING
    echoes: Bools = is_user & (sentences.of_best(Kind.UNKNOWN) > 0.5)
    if not question.about_asking:
        echoes |= is_user & (sentences.of_all(Kind.ASK) > _ASKS_OF_LIFE)
        if pool.meanings and question.is_question:
            echoes |= is_user & (pool.meanings.cosine > _REWORDED_COSINE)
    return echoes & states_nothing


def _empty_replies(pool: Pool, sentences: Sentences, echoes: Bools) -> Bools:
    """The assistant's short replies that hold no answer.

    The model does not know who speaks, and takes "I have no record of any allergies" for a fact. So a reply is empty if
    not knowing is likelier than answering, or if it follows an echo and is no clear answer.
    """
    answers, does_not_know = sentences.of_best(Kind.REPLY), sentences.of_best(Kind.UNKNOWN)
    is_empty = (does_not_know > np.maximum(answers, 0.2)) | (np.roll(echoes, 1) & pool.replies & (answers < 0.5))
    empty: Bools = is_empty & (pool.roles == "assistant") & (pool.length <= _LONGEST_EMPTY_REPLY)
    return empty
