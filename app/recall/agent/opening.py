"""What the model is shown before it has asked for anything: the best passages, the profile and an outline."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

from app.citations.evidence import Evidence, Passage
from app.db.budget import ReadBudget
from app.log.message import Message
from app.log.outline import Outline
from app.log.schemas import NeighborsQuery
from app.recall.extractive import last_question
from app.recall.sources import Sources
from app.recall.task import Task
from app.search.passages import Clues
from app.search.ranking.ranker import Hit, Ranking
from app.text.chunking import Span
from app.text.tokens import count_tokens
from app.text.traits import QUESTION_MARK

_HITS, _OVERVIEW_HITS = 60, 100
_TOKENS, _OVERVIEW_TOKENS = 2400, 3200
_MANY_PASSAGES = 20  # A skill that wants so many in a view wants an overview.
_PROFILE_TOKENS, _WHOLE_PROFILE_TOKENS = 160, 1200
# Of a passage that is not among the best, of one from a long message, and of the turn that a hit answers.
_LESSER_TOKENS, _LESSER_OF_LONG_TOKENS, _ASKING_TOKENS = 40, 70, 30
_LONG_CHARS = 500
_LINE_TOKENS = 20
_LEAST_HITS, _MOST_BEST = 6, 5
# Greetings and chance matches lie below this. The best have this share of the highest chance, and this chance at least.
_LEAST_CHANCE = 0.005
_BEST_SHARE, _BEST_CHANCE = 0.4, 0.1
_PERIODS = 12
_OVERVIEW = re.compile(
    r"\b(?:summar\w+|overview|recap|timeline|chronolog\w+|(?:what|which|in|the) order|sequence|progress\w*|evolv\w+"
    r"|over (?:time|the)|so far|throughout|across|in total|altogether|how often|all (?:the|my|of)|every|list"
    r"|how many(?! (?:days|weeks|months|years|hours|minutes)))\b"
    r"|总结|梳理|回顾|概括|时间线|顺序|先后|经过|历程|进展|几次|多少次|几个|一共|总共|所有|哪些|列出"
)

Weighed = list[tuple[float, Hit]]  # Hits with their chances, the likeliest first.


def wants_overview(task: Task) -> bool:
    """It summarises, orders or counts, so the best matches alone would miss whole months."""
    return bool(_OVERVIEW.search(task.request.question.lower())) or (task.skill.options.passages or 0) >= _MANY_PASSAGES


def hits_for_opening(task: Task) -> int:
    return _OVERVIEW_HITS if wants_overview(task) else _HITS


async def opening(sources: Sources, task: Task, evidence: Evidence, ranking: Ranking, room: int) -> str:
    """Within about `room` tokens. The passages get their part first."""
    is_overview = wants_overview(task)
    profile_tokens = min(_WHOLE_PROFILE_TOKENS, room // 2) if task.wants_profile else min(_PROFILE_TOKENS, room // 6)
    weighed = sorted(zip(ranking.chances(), ranking.hits, strict=True), key=lambda pair: -pair[0])
    passages, outline = await asyncio.gather(
        _passages(sources, task, weighed, is_overview), sources.summaries.outline(task.visible, task.now)
    )
    history = _described(outline)
    room -= count_tokens(history) + profile_tokens
    matches, _ = await evidence.show(passages, min(room, _OVERVIEW_TOKENS if is_overview else _TOKENS))
    best = [f"[{shown.label}]" for hit in _best(weighed) if (shown := evidence.shown.get(hit.message.message_id))]
    matches += f"\n(The best of these: {' '.join(best)})" if best else ""
    profile = await _profile(sources, task, evidence, profile_tokens)
    return "\n\n".join(filter(None, [history, profile, f"Matches so far:\n{matches}"]))


def _best(weighed: Weighed) -> list[Hit]:
    return [hit for chance, hit in weighed[:_MOST_BEST] if chance >= max(_BEST_CHANCE, _BEST_SHARE * weighed[0][0])]


async def _passages(sources: Sources, task: Task, weighed: Weighed, is_overview: bool) -> list[Passage]:
    leading = [hit for _, hit in weighed[: max(len(_best(weighed)), _LEAST_HITS // 2)]]
    further = [
        hit
        for place, (chance, hit) in enumerate(weighed)
        if place < _LEAST_HITS or chance >= _LEAST_CHANCE or is_overview
    ]
    further = further[len(leading) :]
    return [
        *(Passage(hit.message, hit.clues) for hit in leading),
        *await _other_halves(sources, task, leading, further),
        *(_lesser(hit, is_overview) for hit in (_spread(further) if is_overview else further)),
    ]


def _lesser(hit: Hit, is_overview: bool) -> Passage:
    is_long = len(hit.message.content) > _LONG_CHARS and not is_overview
    return Passage(hit.message, hit.clues, _LESSER_OF_LONG_TOKENS if is_long else _LESSER_TOKENS, is_brief=True)


async def _other_halves(sources: Sources, task: Task, leading: list[Hit], further: list[Hit]) -> Sequence[Passage]:
    """The question before a hit, without which "These are for running" says little, and the reply to one that asks."""
    found = {hit.message.seq for hit in (*leading, *further[:_LEAST_HITS])}
    one_each_side, budget = NeighborsQuery(before=1, after=1, scope="conversation"), ReadBudget()
    passages = []
    for hit in [*leading, *[hit for hit in further if hit.answers_seq][:_MOST_BEST]]:
        around = await sources.reader.around(task.visible, hit.message, one_each_side, budget)
        for turn in (turn for turn in around if turn.seq not in found and turn is not hit.message):
            if turn.order < hit.message.order and (span := _question_in(turn)):
                passages.append(Passage(turn, Clues({}, by_meaning=span, needed=[span]), _ASKING_TOKENS, is_brief=True))
            elif turn.order > hit.message.order and hit is leading[0] and _question_in(hit.message):
                passages.append(Passage(turn, task.clues, _LESSER_OF_LONG_TOKENS, is_brief=True))
    return passages


def _question_in(message: Message) -> Span | None:
    span = last_question(message.content)
    return span if QUESTION_MARK.search(span.of(message.content)) else None


def _spread(hits: Sequence[Hit]) -> Iterator[Hit]:
    """By turns the best that is left, and the best of the next period."""
    days = [hit.message.ts.toordinal() for hit in hits]
    periods: dict[int, list[Hit]] = {}
    for hit, day in zip(hits, days, strict=True):
        periods.setdefault((day - min(days)) * _PERIODS // (max(days) - min(days) + 1), []).append(hit)
    in_turn = filter(None, chain.from_iterable(zip_longest(*periods.values())))
    by_seq = {hit.message.seq: hit for pair in zip(hits, in_turn, strict=True) for hit in pair}
    return iter(by_seq.values())


async def _profile(sources: Sources, task: Task, evidence: Evidence, max_tokens: int) -> str:
    (marks, messages, _), warnings = await sources.profile(task.visible, max_tokens)
    task.warn(*warnings)
    lines = []
    for mark in marks:
        if not evidence.has_shown(mark.message_id, mark.span) and (tokens := mark.tokens + _LINE_TOKENS) <= max_tokens:
            lines.append((mark.order, evidence.admit(messages[mark.message_id], mark.span).line(is_brief=True)))
            max_tokens -= tokens
    return "\n".join(["From the profile:", *(line for _, line in sorted(lines))]) if lines else ""


def _described(outline: Outline) -> str:
    if not outline.parts:
        return ""
    parts = ", ".join(f"{label} ({messages})" for label, messages in outline.parts)
    return f"The history by {outline.unit}, with the number of messages: {parts}."
