"""Whether a question was ever discussed. Ranking alone always yields a least bad match."""

import math

from app.search.ranking.ranker import Ranking


def features(ranking: Ranking) -> list[float]:
    share = max(
        hit.clues.share(hit.clues.by_words.of(hit.message.content)) if hit.clues.by_words else 0
        for hit in ranking.hits[:5]
    )
    return [ranking.similarity or 0, share, ranking.known_share, math.log(1 + ranking.chunks)]


def is_discussed(ranking: Ranking) -> bool:
    return bool(ranking.hits)
