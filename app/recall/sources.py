"""All that a recall can read from."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from app.log.message import Message
from app.log.read import MessageReader
from app.log.summaries import Summaries
from app.log.visibility import Visibility
from app.profile.profiles import Profiles
from app.recall.profile_view import ProfileQuotes
from app.recall.selection import LEAST_CHANCE
from app.search.lexical import LexicalSearch
from app.search.passages import Clues
from app.search.ranking.ranker import Ranker
from app.search.semantic import SemanticSearch

SearchKind = Literal["rank", "keyword", "meaning"]


class Matches(NamedTuple):
    hits: list[tuple[Message, Clues]]
    warnings: list[str]
    # By keyword, how many messages match. By rank, how many of the hits may be relevant. By meaning there is no count.
    total: int | None = None


@dataclass(frozen=True)
class Sources:
    reader: MessageReader
    summaries: Summaries
    ranker: Ranker
    lexical: LexicalSearch
    semantic: SemanticSearch
    profiles: Profiles

    async def find(self, visible: Visibility, query: str, by: SearchKind, limit: int, now: datetime) -> Matches:
        if by == "keyword":
            hits, count = await self.lexical.best(visible, query, limit)
            return Matches(hits, [], count)
        if by == "meaning":
            return Matches(await self.semantic.best(visible, query, limit), [])
        ranking = await self.ranker.rank(visible, query, limit, now)
        count = sum(chance >= LEAST_CHANCE for chance in ranking.chances())
        return Matches([(hit.message, hit.clues) for hit in ranking.hits], ranking.warnings, count)

    async def profile(self, visible: Visibility, max_tokens: int) -> tuple[ProfileQuotes, list[str]]:
        """Returns the profile with the messages that it quotes, and any warnings. Call it after a ranked search."""
        view = await self.profiles.view(visible, max_tokens, follows_search=True)
        chosen = view.selection.chosen
        stored = await self.reader.messages(visible, [mark.message_id for mark in chosen])
        messages = {message.message_id: message for message in stored}
        marks = [mark for mark in chosen if mark.message_id in messages]
        # After an erasure, an id may have been given to another text.
        marks = [mark for mark in marks if mark.span.of(messages[mark.message_id].content) == mark.quote]
        return ProfileQuotes(marks, messages, len(view.selection.no_room)), view.warnings
