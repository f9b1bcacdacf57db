"""Which hits go into an extractive view, and which of them are strong."""

from typing import NamedTuple

from app.citations.schemas import Match
from app.search.ranking.ranker import Hit, Ranker, Ranking
from app.text.traits import FIRST_PERSON

# Missing what the user said is worse than showing a line too many, so a small chance is enough for a weak line.
LEAST_CHANCE = 0.012
# Beside a likely answer, a line must have this share of its chance.
_LEAST_SHARE_OF_BEST = 0.04
# Several lines may divide between them the chance that one is the answer, so their sum decides.
_STRONG_TOTAL = 0.72
_STRONG_SHARE_OF_BEST = 0.5

# Changes are looked for only beside a hit that is likely enough, and only among those with this need for the question.
_CHANCE_WORTH_FOLLOWING, _LEAST_NEED = 0.2, 0.2
# A hit with this cosine to the best one may state the same fact. It is taken to if it is later and reads as an update.
_MAYBE_SAME_FACT = 0.38
# With this cosine it is taken to state the same fact in any case.
_SAME_FACT = 0.68
_READS_AS_UPDATE = 0.35
_MOST_CHANGES = 2
# When someone else says "I", the chance is multiplied by this. It is not zero, since a relative's "I will pick you up
# at six" can be evidence.
_THIRD_PARTY_FACTOR, _OPENING_CHARS = 0.1, 500


class ChosenHit(NamedTuple):
    hit: Hit
    match: Match
    leads: bool  # It is part of the answer as far as there is one. Such lines come first, and in time order.


async def select(ranker: Ranker, ranking: Ranking, limit: int, lenience: float = 1) -> list[ChosenHit]:
    """Returns the hits that are likely enough, the best first. The chance that one needs is divided by `lenience`."""
    by_chance = sorted(zip(_chances(ranking), ranking.hits, strict=True), key=lambda pair: -pair[0])
    if not by_chance:
        return []
    best_chance, best = by_chance[0]
    if best_chance < LEAST_CHANCE / lenience:
        return []
    least = max(LEAST_CHANCE, _LEAST_SHARE_OF_BEST * best_chance)
    kept = [(chance, hit) for chance, hit in by_chance if chance >= least / lenience][:limit]
    is_answered = sum(chance for chance, _ in kept if chance >= least) >= _STRONG_TOTAL
    leading = [hit for chance, hit in kept if is_answered and chance >= _STRONG_SHARE_OF_BEST * best_chance] or [best]
    same, maybe = await _changes(ranker, ranking, best) if best_chance >= _CHANCE_WORTH_FOLLOWING else ([], [])
    chosen: dict[int, ChosenHit] = {}
    for hit in [*leading, *same]:
        chosen.setdefault(hit.message.seq, ChosenHit(hit, "strong" if is_answered else "weak", leads=True))
    for hit in [*maybe, *(hit for _, hit in kept)]:
        chosen.setdefault(hit.message.seq, ChosenHit(hit, "weak", leads=False))
    return list(chosen.values())[:limit]


def _chances(ranking: Ranking) -> list[float]:
    """Returns each hit's chance of being evidence, lowered where someone else speaks of themselves.

    A friend's "I am allergic to mango" is no answer to "What am I allergic to?", however alike the two read.
    """

    def is_third_party_on_themselves(hit: Hit) -> bool:
        if not (hit.message.is_third_party and ranking.question.about_self):
            return False
        is_asked_for = any(
            word in ranking.question.text.casefold() for word in (hit.message.name or "").casefold().split()
        )
        return not is_asked_for and bool(FIRST_PERSON.search(hit.message.content[:_OPENING_CHARS].lower()))

    pairs = zip(ranking.chances(), ranking.hits, strict=True)
    return [chance * _THIRD_PARTY_FACTOR if is_third_party_on_themselves(hit) else chance for chance, hit in pairs]


async def _changes(ranker: Ranker, ranking: Ranking, best: Hit) -> tuple[list[Hit], list[Hit]]:
    """The statements of the same fact as `best`, and the later ones that may be."""
    same_side = (hit for hit in ranking.hits if hit.message.is_third_party == best.message.is_third_party)
    others = [hit for hit in same_side if hit is not best and hit.fact and hit.fact.need >= _LEAST_NEED]
    if not (best.fact and others) or ranking.question.periods:  # A question that names a time wants what held then.
        return [], []
    nearness = await ranker.nearness_to(best, others, ranking.question)
    same, maybe = [], []
    for hit in sorted(others, key=lambda hit: -nearness.get(hit.message.seq, 0)):
        cosine, is_later = nearness.get(hit.message.seq, 0), hit.message.order > best.message.order
        later = hit.fact if is_later else best.fact
        is_update = later is not None and later.update >= _READS_AS_UPDATE
        if cosine >= _SAME_FACT or (cosine >= _MAYBE_SAME_FACT and is_update and is_later):
            same.append(hit)
        elif cosine >= _MAYBE_SAME_FACT and (is_later or is_update):
            maybe.append(hit)
    return same[:_MOST_CHANGES], maybe[:_MOST_CHANGES]
