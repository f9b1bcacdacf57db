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
# The lengths of a passage that is not among the best, of one from a long message, and of the question before a hit.
_LESSER_TOKENS, _LESSER_OF_LONG_TOKENS, _ASKING_TOKENS = 40, 70, 30
_LONG_CHARS = 500
_LINE_TOKENS = 20
_LEAST_HITS, _MOST_BEST = 6, 5
# Greetings and accidental matches have less chance than this of being evidence.
_LEAST_CHANCE = 0.005
# To be named as one of the best, a hit needs this share of the highest chance, and at least this chance.
_BEST_SHARE, _BEST_CHANCE = 0.4, 0.1
_PERIODS = 12
_OVERVIEW = re.compile(
    r"\b(?:summar\w+|overview|recap|timeline|chronolog\w+|(?:what|which|in|the) order|sequence|progress\w*|evolv\w+"
    r"|over (?:time|the)|so far|throughout|across|in total|altogether|how often|all (?:the|my|of)|every|list"
    r"|how many(?! (?:days|weeks|months|years|hours|minutes)))\b"
    r"|总结|梳理|回顾|概括|时间线|顺序|先后|经过|历程|进展|几次|多少次|几个|一共|总共|所有|哪些|列出"
)

HitsByChance = list[tuple[float, Hit]]  # Hits with their chances, the likeliest first.


def wants_overview(task: Task) -> bool:
    """Whether the task summarises, orders or counts, so that the best matches alone would miss whole months."""
    return bool(_OVERVIEW.search(task.request.question.lower())) or (task.skill.options.passages or 0) >= _MANY_PASSAGES


def hits_for_opening(task: Task) -> int:
    return _OVERVIEW_HITS if wants_overview(task) else _HITS


async def opening(sources: Sources, task: Task, evidence: Evidence, ranking: Ranking, room: int) -> str:
    """Returns the evidence for the first prompt, in about `room` tokens. The passages are chosen before the profile."""
    is_overview = wants_overview(task)
    profile_tokens = min(_WHOLE_PROFILE_TOKENS, room // 2) if task.wants_profile else min(_PROFILE_TOKENS, room // 6)
    by_chance = sorted(zip(ranking.chances(), ranking.hits, strict=True), key=lambda pair: -pair[0])
    passages, outline = await asyncio.gather(
        _passages(sources, task, by_chance, is_overview), sources.summaries.outline(task.visible, task.now)
    )
    history = _describe_outline(outline)
    room -= count_tokens(history) + profile_tokens
    matches, _ = await evidence.show(passages, min(room, _OVERVIEW_TOKENS if is_overview else _TOKENS))
    best = [f"[{shown.label}]" for hit in _best(by_chance) if (shown := evidence.shown.get(hit.message.message_id))]
    matches += f"\n(The best of these: {' '.join(best)})" if best else ""
    profile = await _profile(sources, task, evidence, profile_tokens)
    return "\n\n".join(filter(None, [history, profile, f"Matches so far:\n{matches}"]))


def _best(by_chance: HitsByChance) -> list[Hit]:
    return [hit for chance, hit in by_chance[:_MOST_BEST] if chance >= max(_BEST_CHANCE, _BEST_SHARE * by_chance[0][0])]


async def _passages(sources: Sources, task: Task, by_chance: HitsByChance, is_overview: bool) -> list[Passage]:
    leading = [hit for _, hit in by_chance[: max(len(_best(by_chance)), _LEAST_HITS // 2)]]
    further = [
        hit
        for index, (chance, hit) in enumerate(by_chance)
        if index < _LEAST_HITS or chance >= _LEAST_CHANCE or is_overview
    ]
    further = further[len(leading) :]
    return [
        *(Passage(hit.message, hit.clues) for hit in leading),
        *await _questions_and_replies(sources, task, leading, further),
        *(_lesser_passage(hit, is_overview) for hit in (_spread_over_time(further) if is_overview else further)),
    ]


def _lesser_passage(hit: Hit, is_overview: bool) -> Passage:
    is_long = len(hit.message.content) > _LONG_CHARS and not is_overview
    return Passage(hit.message, hit.clues, _LESSER_OF_LONG_TOKENS if is_long else _LESSER_TOKENS, is_brief=True)


async def _questions_and_replies(
    sources: Sources, task: Task, leading: list[Hit], further: list[Hit]
) -> Sequence[Passage]:
    """Returns the question before each of the best hits, and the reply to the best one if it asks something.

    Without its question, a hit such as "These are for running" says little.
    """
    hit_seqs = {hit.message.seq for hit in (*leading, *further[:_LEAST_HITS])}
    one_each_side, budget = NeighborsQuery(before=1, after=1, scope="conversation"), ReadBudget()
    passages = []
    for hit in [*leading, *[hit for hit in further if hit.answers_seq][:_MOST_BEST]]:
        around = await sources.reader.around(task.visible, hit.message, one_each_side, budget)
        for neighbour in (
            neighbour for neighbour in around if neighbour.seq not in hit_seqs and neighbour is not hit.message
        ):
            if neighbour.order < hit.message.order and (span := _question_in(neighbour)):
                passages.append(
                    Passage(neighbour, Clues({}, by_meaning=span, needed=[span]), _ASKING_TOKENS, is_brief=True)
                )
            elif neighbour.order > hit.message.order and hit is leading[0] and _question_in(hit.message):
                passages.append(Passage(neighbour, task.clues, _LESSER_OF_LONG_TOKENS, is_brief=True))
    return passages


def _question_in(message: Message) -> Span | None:
    span = last_question(message.content)
    return span if QUESTION_MARK.search(span.of(message.content)) else None


def _spread_over_time(hits: Sequence[Hit]) -> Iterator[Hit]:
    """Reorders the hits, taking by turns the best that is left and the best of the next period of time."""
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


def _describe_outline(outline: Outline) -> str:
    if not outline.parts:
        return ""
    parts = ", ".join(f"{label} ({messages})" for label, messages in outline.parts)
    return f"The history by {outline.unit}, with the number of messages: {parts}."
