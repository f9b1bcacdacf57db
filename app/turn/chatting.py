"""A whole turn with the server's own chat model, for trying Quoth out. An application brings its own model."""

from dataclasses import dataclass

from app.access.authorised import AuthorisedId
from app.access.grant import Grant
from app.context.schemas import ContextOptions
from app.log.fields import keyed_id
from app.log.read import MessageReader
from app.log.schemas import NewMessage
from app.log.visibility import Visibility
from app.models.chat import ChatModel, ModelError
from app.turn.committer import TurnCommitter
from app.turn.preparer import TurnPreparer
from app.turn.schemas import ChatTurn, ChatTurnRequest, Commit, TurnRequest


@dataclass(frozen=True)
class TurnChat:
    reader: MessageReader
    preparer: TurnPreparer
    committer: TurnCommitter
    model: ChatModel | None

    async def chat(self, user_id: AuthorisedId, grant: Grant, request: ChatTurnRequest) -> ChatTurn:
        """Prepares a turn, asks the model and commits.

        If the model fails, nothing is stored, so it can be sent again.
        """
        reply_id = keyed_id(f"reply:{request.message_id}")
        stored = await self.reader.messages(Visibility(user_id, include_retracted=True), [request.message_id, reply_id])
        if stored:
            replies = (message.content for message in stored if message.message_id == reply_id)
            return ChatTurn(reply=next(replies, None), stored=True)
        turn = TurnRequest(
            messages=[{"role": "user", "content": request.content}],
            conversation_id=request.conversation_id,
            sends="new_messages",
            evidence_in="system",  # Some chat templates refuse two messages of the user's in a row.
            context=ContextOptions.model_validate({"timezone": request.timezone, "read_only": True}),
        )
        prepared = await self.preparer.prepare(user_id, grant, turn)
        new_messages = [NewMessage(message_id=request.message_id, role="user", content=request.content)]
        reply = None
        if self.model:
            reply = (await self.model.complete(prepared.messages, [], self.preparer.settings.recall_max_seconds)).text
            if not reply.strip():
                raise ModelError("The chat model's reply was empty.")
            new_messages.append(NewMessage(message_id=reply_id, role="assistant", content=reply))
        committed = await self.committer.commit(user_id, Commit(turn=prepared.turn, messages=new_messages))
        prompt_warnings = prepared.warnings if self.model else []
        return ChatTurn(reply=reply, stored=committed.stored, warnings=[*prompt_warnings, *committed.warnings])
