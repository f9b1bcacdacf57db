"""The named signals of each candidate. Most lie between 0 and 1. A name's first part is its group."""

from collections.abc import Iterator

import numpy as np

from app.search.ranking.candidates import Candidates
from app.search.ranking.echoes import without_matches
from app.search.ranking.periods import TOLD_WITHIN_DAYS
from app.search.ranking.pool import Bools, Floats, Meanings, Pool
from app.search.ranking.question import Question, named_speakers
from app.search.ranking.timeline import Timeline
from app.search.ranking.tuned_signals import need, need_signals
from app.text.traits import Trait

Signals = Iterator[tuple[str, Floats]]

DAY_SECONDS = 86_400
_NEIGHBOURS = {-2: "two_before", -1: "before", 1: "after", 2: "two_after"}
# A good match's cosine lies about this many standard deviations above the mean for the user's messages.
_SPREADS = 4
_SHORT_QUESTION_TOKENS = 12
_ALL_WORDS = 0.999  # A share of 1, but for rounding.


def measure(candidates: Candidates, echoes: Bools) -> dict[str, Floats]:
    """The value of each signal for each candidate, by the name of the signal."""
    pool, question = without_matches(candidates.pool, echoes), candidates.question
    timeline = Timeline(pool)
    words = _over_best(pool.words.bm25)
    signals = dict([*_words(pool, question, timeline), *_mentions(pool), *_around("words", words, pool, timeline)])
    # `words.share` ignores the question's words that no message has, so one word of five could make it 1.
    # `words.share_of_all` counts those too.
    known_share = sum(pool.words.weights.values()) / (sum(candidates.weights.values()) or 1)
    signals["words.share_of_all"] = signals["words.share"] * known_share
    signals["words.rare_full_match"] = _rare_full_match(signals["words.share_of_all"])
    signals["neighbours.answers_same_question"] = _answers_an_echo(candidates.pool, echoes)
    signals["words.earlier_turns"] = _subject_match(pool, question)
    signals["answer.to_matching_question"] = _answers_a_match(pool, signals["words.share_of_all"])
    match = words
    if pool.meanings:
        meaning = _standardised(pool.meanings.cosine, pool.meanings, words)
        opening = _standardised(pool.meanings.opening_cosine, pool.meanings, words)
        signals |= {"meaning.best_chunk": meaning, "meaning.opening": opening, "meaning.rank": _by_rank(meaning)}
        signals |= _around("meaning", np.maximum(meaning, 0), pool, timeline)
        match = words + np.maximum(meaning, 0)
        if pool.sentences:
            needed = need(pool.sentences, meaning)
            signals |= [*need_signals(pool, pool.sentences, question, needed), ("need.rank", _by_rank(needed))]
            signals |= _around("need", np.maximum(needed + 0.5, 0), pool, timeline)
    signals |= _surroundings(_over_best(match), timeline)
    signals |= [*_speaker(pool, question), *_dates(pool, question), *_form(pool, question)]
    return signals


def _rare_full_match(share_of_all: Floats) -> Floats:
    """1 for the only message that holds every word of the question. Several such messages share that."""
    is_full = share_of_all > _ALL_WORDS
    shares: Floats = is_full / max(1, is_full.sum())
    return shares


def _subject_match(pool: Pool, question: Question) -> Floats:
    """For a follow-up, the match with the terms that the messages before it supplied, such as a name."""
    if not question.earlier_seqs:
        return np.zeros(len(pool.seqs))
    is_subject = np.array([term not in question.final_terms for term in pool.words.weights], dtype=float)
    return _over_best(pool.words.by_term @ is_subject)


def _answers_a_match(pool: Pool, words: Floats) -> Floats:
    """For a user's short answer, how well the message before it matches the question.

    "Nope" matches nothing, and is the evidence if the question that it answers is the one being asked.
    """
    similarity = np.nan_to_num(pool.meanings.similarity) if pool.meanings else words
    match = np.clip(np.maximum(words, 2 * similarity - 0.5), 0, 1)
    answers: Floats = np.roll(match, 1) * pool.short_answers * (pool.roles == "user")
    return answers


def _answers_an_echo(pool: Pool, echoes: Bools) -> Floats:
    """For a reply to an echo, how well that echo matches by words.

    Other signals treat an echo as matching nothing. Yet the reply to the same question, asked earlier, may answer it.
    """
    answers: Floats = np.roll(echoes * _over_best(pool.words.bm25), 1) * pool.replies
    return answers


def _words(pool: Pool, question: Question, timeline: Timeline) -> Signals:
    weights = np.array(list(pool.words.weights.values()))
    held = (pool.words.by_term > 0) * weights / (weights.sum() or 1)
    is_final = np.array([term in question.final_terms for term in pool.words.weights], dtype=float)
    yield "words.bm25", _over_best(pool.words.bm25)
    yield "words.rank", _by_rank(pool.words.bm25) * (pool.words.bm25 > 0)
    yield "words.share", held.sum(axis=1)
    yield "words.final_question", _over_best(pool.words.by_term @ is_final)
    # A question's words are often spread over a few messages in a row.
    before, two_before, after, two_after = (timeline.shifted(held, step) for step in (-1, -2, 1, 2))
    yield "neighbours.words_with_before", _over_best(np.maximum(held, before).sum(axis=1))
    yield (
        "neighbours.words_in_window",
        _over_best(np.maximum.reduce([held, before, two_before, after, two_after]).sum(axis=1)),
    )
    yield "neighbours.words_first_said_here", _over_best((held * (before + two_before == 0)).sum(axis=1))
    yield "sitting.words_share", _over_best(timeline.sitting_best(held).sum(axis=1))


def _mentions(pool: Pool) -> Signals:
    """Where a subject first came up, and where it last did. Repeats in between add less."""
    by_time = np.lexsort((np.array(pool.seqs), pool.seconds))
    held = (pool.words.by_term > 0)[by_time]
    so_far = np.cumsum(held, axis=0)
    weights = np.array(list(pool.words.weights.values()))
    pool_order = np.argsort(by_time)
    yield "mention.first", _over_best((held / np.maximum(so_far, 1) @ weights)[pool_order])
    yield "mention.last", _over_best((held / (so_far[-1] - so_far + 1) @ weights)[pool_order])


def _around(kind: str, match: Floats, pool: Pool, timeline: Timeline) -> Signals:
    """Signals that set one kind of match beside that of the message's role, its neighbours and its sitting."""
    is_user = pool.roles == "user"
    yield f"role.{kind}_within_role", _over_best(match * is_user) + _over_best(match * ~is_user)
    for step, name in _NEIGHBOURS.items():
        yield f"neighbours.{kind}_{name}", timeline.shifted(match, step)
    yield f"neighbours.{kind}_of_question_before", timeline.shifted(match * _has(pool, Trait.ASKS), -1)
    yield f"sitting.best_{kind}", timeline.sitting_best(match)


def _surroundings(match: Floats, timeline: Timeline) -> Signals:
    yield "neighbours.matches_nearby", _over_best(timeline.nearby(match))
    yield "neighbours.strong_matches_nearby", _over_best(timeline.nearby(match**3))
    yield "sitting.strong_matches", _over_best(timeline.sitting_sum(match**3))
    yield "sitting.opening", timeline.earliness


def _speaker(pool: Pool, question: Question) -> Signals:
    named = named_speakers(question.text, {name for name in pool.names if name})
    is_named = np.array([name in named for name in pool.names], dtype=float)
    has_name = np.array([name is not None for name in pool.names], dtype=float)
    by_machine = (pool.roles != "user") * (1 - is_named)
    yield "speaker.named", is_named * (len(named) == 1)
    yield "speaker.another_named", has_name * (1 - is_named) * bool(named)
    yield "role.not_user", by_machine
    yield "role.not_user_but_asked_of_self", by_machine * question.about_self
    yield "role.assistant_asked_about", by_machine * question.about_assistant
    yield "role.long_reply", by_machine * np.maximum(np.log1p(pool.length) - 4, 0)
    # Where one side writes far more than the other, it is an assistant, not a second person.
    is_user, size = pool.roles == "user", np.log1p(pool.length)
    lopsided = np.clip(size[~is_user].mean() - size[is_user].mean(), 0, 1) if 0 < is_user.mean() < 1 else 0
    yield "role.wordy_assistant", by_machine * lopsided
    yield "role.user_of_wordy_assistant", is_user * float(lopsided)


def _dates(pool: Pool, question: Question) -> Signals:
    within, soon_after, refers = np.zeros((3, len(pool.seqs)))
    for period in question.periods:
        since, until = (instant.timestamp() for instant in question.instants(period))
        first, last = (day.toordinal() for day in period)
        exactness = 1 / (1 + np.log10(min(last - first + 1, 366)))  # A day says more than a year.
        days_after = (pool.seconds - until) / DAY_SECONDS
        within = np.maximum(within, exactness * ((pool.seconds >= since) & (days_after < 0)))
        soon_after = np.maximum(
            soon_after, exactness * (days_after >= 0) * np.exp(-np.abs(days_after) / TOLD_WITHIN_DAYS)
        )
        begins, ends = pool.refers.T
        overlaps = (begins <= last) & (ends >= first) & (ends - begins <= max(31, last - first))
        refers = np.maximum(refers, exactness * overlaps)
    yield "date.said_then", within
    yield "date.said_soon_after", soon_after
    yield "date.refers_to_then", refers


def _form(pool: Pool, question: Question) -> Signals:
    tells_time = _has(pool, Trait.TELLS_TIME)
    yield "form.length", np.minimum(np.log1p(pool.length), 4.5) / 3
    yield "form.asks", _has(pool, Trait.ASKS)
    yield "form.only_asks", _has(pool, Trait.ASKS) * (pool.roles == "user") * (pool.length <= _SHORT_QUESTION_TOKENS)
    yield "form.first_person", (_has(pool, Trait.FIRST_PERSON) + _has(pool, Trait.MUCH_FIRST_PERSON)) / 2
    yield "form.tells_time", tells_time
    yield "answer.time_for_when", tells_time * question.asks_when
    yield "answer.date_for_when", ~np.isnan(pool.refers[:, 0]) * float(question.asks_when)
    yield "answer.number_for_how_many", _has(pool, Trait.NUMBER) * question.asks_how_many


def _standardised(cosines: Floats, meanings: Meanings, words: Floats) -> Floats:
    """Cosines on a scale where 0 is usual for this history, and about 1 is a good match.

    A message whose vector is still pending is taken to match in meaning about as it does in words.
    """
    standard = np.clip((cosines - meanings.usual) / (_SPREADS * meanings.spread), -0.5, 1.75)
    return np.where(np.isnan(cosines), 0.2 + 0.5 * words, standard)


def _has(pool: Pool, trait: Trait) -> Floats:
    return pool.has(trait).astype(np.float64)


def _over_best(values: Floats) -> Floats:
    """Each value as a share of the highest."""
    return values / float(values.max() or 1)


def _by_rank(values: Floats) -> Floats:
    """1 for the highest value, and less for each lower rank. Equal values get the same."""
    better = np.searchsorted(np.sort(-values), -values)
    ranks: Floats = 1 / np.log2(2 + better)
    return ranks
