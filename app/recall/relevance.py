"""Whether a question was ever discussed. Ranking alone always yields a least bad match.

A weighted sum decides. `python -m experiments.fit_relevance` writes the weights.
"""

import json
import math
from pathlib import Path

from app.search.ranking.ranker import Ranking, Support

WEIGHTS_FILE = Path(__file__).with_name("relevance.json")
_WEIGHTS: dict[str, dict[str, float]] = json.loads(WEIGHTS_FILE.read_bytes())


def features(support: Support) -> dict[str, float]:
    return {
        "bias": 1,
        "similarity": support.similarity or 0,
        "usual_similarity": support.usual_similarity,
        "known_share": support.known_share,
        # The more was said, the better the best chance match.
        "log_size": math.log(1 + min(support.chunks, 2000)),
    }


def is_discussed(ranking: Ranking) -> bool:
    if not ranking.hits:
        return False
    if ranking.support.is_open:
        return True
    has_vectors = ranking.support.similarity is not None
    if has_vectors and _passes("with_vectors", ranking.support):
        return True
    # The answer may lie in a message that has no vector yet.
    return not (has_vectors and ranking.coverage.complete) and _passes("keywords_only", ranking.support)


def _passes(model: str, support: Support) -> bool:
    values = features(support)
    return sum(weight * values[name] for name, weight in _WEIGHTS[model].items()) >= 0
