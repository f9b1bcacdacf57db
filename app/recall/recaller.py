"""One recall, from request to result."""

import asyncio
import time

from app.errors import NotFound, Unavailable
from app.log.visibility import Visibility
from app.recall.extractive import extract, hits_wanted
from app.recall.schemas import Limits, RecallRequest, RecallResult, SearchedRange, Step, Usage
from app.search.ranking.ranker import Ranker, Ranking
from app.text.tokens import count_tokens


class Recaller:
    def __init__(self, ranker: Ranker) -> None:
        self._ranker = ranker

    async def recall(self, user_id: str, request: RecallRequest) -> RecallResult:
        if request.mode == "agent":
            raise Unavailable("mode: agent needs a chat model, and none is configured. Use auto or extractive.")
        if request.skill:
            raise NotFound(f"skill: there is no skill '{request.skill[:100]}'.")
        visible = request.visibility(user_id)
        began = time.perf_counter()
        ranking = await self._ranker.rank(visible, request.question, hits_wanted(request.max_tokens))
        ms = round(1000 * (time.perf_counter() - began), 1)
        view, left_out = await asyncio.to_thread(extract, ranking, request.question, request.max_tokens)
        hits = [hit.message.message_id for hit in ranking.hits]
        cut = [f"{left_out} more relevant passages did not fit in max_tokens."] if left_out else []
        return RecallResult(
            memory_view=view.text,
            evidence=view.evidence,
            claims=view.claims,
            status="ok" if view.claims else "partial" if left_out else "no_evidence",
            mode="extractive",
            skill=None,
            limits=_limits(visible, request, ranking),
            warnings=ranking.warnings + cut,
            trace=[Step(tool="search", arguments={"query_text": request.question}, hits=hits, ms=ms)],
            usage=Usage(view_tokens=count_tokens(view.text)),
        )


def _limits(visible: Visibility, request: RecallRequest, ranking: Ranking) -> Limits:
    since, until = visible.time_range
    return Limits(
        time_range=SearchedRange(since=since, until=until),
        role=next((each.role for each in visible.filters if each.role), None),
        conversation_id=next((each.conversation_id for each in visible.filters if each.conversation_id), None),
        as_of=visible.as_of,
        messages_considered=ranking.considered,
        max_tokens=request.max_tokens,
        coverage=ranking.coverage,
    )
