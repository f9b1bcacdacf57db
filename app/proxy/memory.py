"""A turn's memory for the proxy, where no failure of it may stop the chat."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import TypeVar
from urllib.parse import quote

from pydantic import ValidationError

from app.access.grant import Grant
from app.context.schemas import ContextOptions
from app.errors import QuothError, SetupError, describe_bug, invalid_fields
from app.formats.utterance import Json
from app.proxy.callers import Chat
from app.settings import Settings
from app.turn.committer import TurnCommitter
from app.turn.preparer import TurnPreparer
from app.turn.schemas import Commit, PreparedTurn, TurnRequest

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

STATE_HEADER = "X-Quoth-Memory"
_REASON_CHARS = 300


def context_options(settings: Settings) -> ContextOptions:
    try:
        return ContextOptions.model_validate(settings.proxy_context)
    except ValidationError as error:
        problem = invalid_fields(error.errors()).message
        raise SetupError(f"QUOTH_PROXY_CONTEXT: {problem}. Correct it in the environment or .env.") from None


class TurnMemory:
    def __init__(
        self, preparer: TurnPreparer, committer: TurnCommitter, chat: Chat, grant: Grant, messages: list[Json]
    ) -> None:
        self._preparer, self._committer = preparer, committer
        self._chat, self._grant, self._messages = chat, grant, messages
        self._seconds = preparer.settings.proxy_memory_seconds
        self._prepared: PreparedTurn | None = None
        self.headers = {STATE_HEADER: "on"}

    async def prompt(self, options: ContextOptions, evidence_in_system: bool) -> list[Json]:
        """The messages to send upstream, with memory added. If memory fails, they are the caller's, unchanged."""
        request = TurnRequest.model_construct(
            messages=self._messages,
            conversation_id=self._chat.conversation_id,
            sends=self._chat.sends,
            context=options,
            evidence_in="system" if evidence_in_system else "auto",
        )
        self._prepared = await self._attempt("read", self._preparer.prepare(self._chat.user_id, self._grant, request))
        if not self._prepared:
            return self._messages
        self.headers["X-Conversation-Id"] = quote(self._prepared.conversation_id or "", safe="/:@")
        return self._prepared.messages

    async def store(self, reply: Json | None) -> None:
        """Store the turn, if it was prepared and has a reply. If not, the app's next request brings it as history."""
        if self._prepared and reply:
            await self._attempt("stored", self._commit(self._prepared, reply))

    async def _commit(self, prepared: PreparedTurn, reply: Json) -> None:
        new_messages = [*(self._messages[index] for index in prepared.new), reply]
        try:
            commit = Commit.model_validate({"turn": prepared.turn, "messages": new_messages})
        except ValidationError as error:
            raise invalid_fields(error.errors()) from None
        await self._committer.commit(self._chat.user_id, commit)

    async def _attempt(self, verb: str, work: Awaitable[Result]) -> Result | None:
        """The result of `work`. If it fails or is too slow, None, and the response's headers say why."""
        try:
            async with asyncio.timeout(self._seconds):
                return await work
        except TimeoutError:
            reason = f"It took over {self._seconds:g} s (QUOTH_PROXY_MEMORY_SECONDS)."
        except QuothError as error:
            reason = error.message
        except Exception as error:  # noqa: BLE001 - not even a bug in memory may stop the chat
            logger.error("The proxy's memory met a bug: %s", describe_bug(error))
            reason = "Internal error."
        failure = f"Memory was not {verb}. {reason}"
        logger.warning("%s The chat goes on.", failure)
        printable = quote(failure[:_REASON_CHARS], safe=" :,;()[]'/", errors="replace").strip()
        self.headers |= {STATE_HEADER: "failed", "X-Quoth-Memory-Error": printable}
        return None
