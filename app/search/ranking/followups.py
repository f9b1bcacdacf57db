"""Reads a follow-up, such as "What does she do?", together with the turns that say who she is."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from app.access.authorised import AuthorisedId
from app.log.message import Message
from app.log.read import MessageReader
from app.log.visibility import Filter, Visibility
from app.models.embedding import EmbeddingModel
from app.models.kinds import Kind
from app.search.ranking.question import Question
from app.text.analysis import topic_terms
from app.text.chunking import chunks

_EARLIER_TURNS = 5  # Two exchanges, and the question itself if it was stored.

_USER_TOKENS, _REPLY_TOKENS = 40, 24
_LIKELY = 0.3
# Without the tuned model, a follow-up is known only by a word that points back.
_POINTS_BACK = re.compile(
    r"\b(he|him|his|she|her|they|them|their|it|its|that one|those|what about|how about)\b|(?<!其)[他她它]|那[个里边儿]"
)


async def earlier_turns(
    reader: MessageReader, user_id: AuthorisedId, conversation_id: str | None, as_of: datetime | None
) -> list[Message]:
    """They only say what a question means, so they are read even if a filter keeps them from being quoted."""
    visible = Visibility(user_id, as_of=as_of).narrowed(Filter(conversation_id=conversation_id))
    latest = [turn async for run in reader.newest_first(visible, _EARLIER_TURNS) for turn in run]
    return [turn for turn in reversed(latest) if turn.role in ("user", "assistant")]


async def with_conversation(question: Question, earlier: Sequence[Message], model: EmbeddingModel | None) -> Question:
    """A question that stands alone is left as it is: the turns before it may be about something else."""
    turns = [turn for turn in earlier if turn.content.strip() != question.text.strip()]
    if earlier[-1] not in turns:
        question = replace(question, own_seq=earlier[-1].seq)
    if not turns or not await _is_follow_up(turns[0].user_id, question.text, model):
        return question
    subject: list[Message] = []
    for turn in reversed(turns):
        subject.insert(0, turn)
        if turn.role == "user" and not await _is_follow_up(turn.user_id, _opening(turn), model):
            break
    said = [_opening(turn) for turn in subject if turn.role == "user"] or [_opening(subject[-1])]
    return replace(
        question,
        gist=" ".join([*said, question.gist]),
        terms=topic_terms(" ".join([question.gist, *map(_opening, subject)])),
        is_open=False,
        earlier_seqs=[turn.seq for turn in earlier if turn in subject or turn not in turns],
    )


async def _is_follow_up(user_id: AuthorisedId, text: str, model: EmbeddingModel | None) -> bool:
    if not model:
        return bool(_POINTS_BACK.search(text.lower()))
    reading = await model.read_query(user_id, text)
    return bool(reading.kinds[Kind.FOLLOWUP] > _LIKELY)


def _opening(turn: Message) -> str:
    first = next(chunks(turn.content, _USER_TOKENS if turn.role == "user" else _REPLY_TOKENS), None)
    return first.of(turn.content) if first else ""
