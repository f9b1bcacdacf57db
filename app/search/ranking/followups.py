"""Reads a follow-up, such as "What does she do?", together with the messages that say who she is."""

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

_EARLIER_MESSAGES = 5  # Two questions with their replies, and the question itself if it was stored.

# Of an earlier message, only an opening of this many tokens is read.
_USER_TOKENS, _REPLY_TOKENS = 40, 24
_LIKELY_FOLLOW_UP = 0.3
# Without the tuned model, a follow-up is known only by a word that points back.
_POINTS_BACK = re.compile(
    r"\b(he|him|his|she|her|they|them|their|it|its|that one|those|what about|how about)\b|(?<!其)[他她它]|那[个里边儿]"
)


async def earlier_turns(
    reader: MessageReader, user_id: AuthorisedId, conversation_id: str | None, as_of: datetime | None
) -> list[Message]:
    """The last messages of the user and the assistant in a conversation, oldest first.

    They only say what a question means, so they are read even if a filter keeps them from being quoted.
    """
    visible = Visibility(user_id, as_of=as_of).narrowed(Filter(conversation_id=conversation_id))
    latest = [message async for run in reader.newest_first(visible, _EARLIER_MESSAGES) for message in run]
    return [message for message in reversed(latest) if message.role in ("user", "assistant")]


async def with_conversation(question: Question, earlier: Sequence[Message], model: EmbeddingModel | None) -> Question:
    """Add to a follow-up the words of the earlier messages, back to the one that raised its subject.

    A question that stands alone gets no words: the messages before it may be about something else.
    """
    previous = [message for message in earlier if message.content.strip() != question.text.strip()]
    if earlier[-1] not in previous:
        question = replace(question, stored_seq=earlier[-1].seq)
    if not previous or not await _is_follow_up(previous[0].user_id, question.text, model):
        return question
    subject: list[Message] = []
    for message in reversed(previous):
        subject.insert(0, message)
        if message.role == "user" and not await _is_follow_up(message.user_id, _opening(message), model):
            break
    openings = [_opening(message) for message in subject if message.role == "user"] or [_opening(subject[-1])]
    return replace(
        question,
        gist=" ".join([*openings, question.gist]),
        terms=topic_terms(" ".join([question.gist, *map(_opening, subject)])),
        is_open=False,
        earlier_seqs=[message.seq for message in earlier if message in subject or message not in previous],
    )


async def _is_follow_up(user_id: AuthorisedId, text: str, model: EmbeddingModel | None) -> bool:
    if not model:
        return bool(_POINTS_BACK.search(text.lower()))
    reading = await model.read_query(user_id, text)
    return bool(reading.kinds[Kind.FOLLOWUP] > _LIKELY_FOLLOW_UP)


def _opening(message: Message) -> str:
    first = next(chunks(message.content, _USER_TOKENS if message.role == "user" else _REPLY_TOKENS), None)
    return first.of(message.content) if first else ""
