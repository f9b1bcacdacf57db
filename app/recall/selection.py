"""Which hits go into an extractive view, and which of them are strong."""

from app.recall.schemas import Match
from app.search.ranking.ranker import Hit, Ranking

# Missing what the user said is worse than showing a line too many, so a small chance is enough for a weak line.
_LEAST_CHANCE = 0.012
# Beside a likely answer, a line must have this share of its chance.
_LEAST_SHARE_OF_BEST = 0.03
# Several lines may divide between them the chance that one is the answer, so their sum decides.
_STRONG_TOTAL = 0.73
_STRONG_SHARE_OF_BEST = 0.4


def select(ranking: Ranking) -> list[tuple[Hit, Match]]:
    """The best first."""
    weighed = sorted(zip(ranking.chances(), ranking.hits, strict=True), key=lambda pair: -pair[0])
    best = weighed[0][0] if weighed else 0
    kept = [(chance, hit) for chance, hit in weighed if chance >= max(_LEAST_CHANCE, _LEAST_SHARE_OF_BEST * best)]
    is_answered = sum(chance for chance, _ in kept) >= _STRONG_TOTAL
    return [
        (hit, "strong" if is_answered and chance >= _STRONG_SHARE_OF_BEST * best else "weak") for chance, hit in kept
    ]
