"""What each tool takes.

The descriptions are for the host's model to read. A class's docstring would reach it too, so none has one.
"""

from typing import Literal

from pydantic import Field

from app.log.fields import Change, Id, QueryText, Request, Role, Text, Time
from app.log.visibility import TimeRange
from app.notes.schemas import Confidence, NoteType, Tags
from app.profile.schemas import DEFAULT_TOKENS, ProfileTokens
from app.recall.sources import SearchKind
from app.working_memory.schemas import GivenContent


class MessageArgument(Request):
    role: Role
    content: Text = Field(description="Word for word.")
    ts: Time | None = Field(None, description="When it was said, if not just now.")
    name: Text | None = Field(None, description="The speaker, in a group.")
    message_id: Id | None = None
    conversation_id: Id | None = None


class AppendMessagesArguments(Request):
    messages: list[MessageArgument]
    conversation_id: Id | None = Field(None, description="Any id that stays the same for one chat.")


class RecallArguments(Request):
    question: QueryText
    skill: Text | None = Field(None, description="Such as user-profile or timeline.")
    max_tokens: int = Field(1500, ge=1, le=20_000)
    conversation_id: Id | None = Field(None, description='Where it was asked, to settle "she" or "that one".')


class GetProfileArguments(Request):
    max_tokens: ProfileTokens = DEFAULT_TOKENS


class MessageFilterArguments(TimeRange):
    role: Role | None = None
    conversation_id: Id | None = None
    limit: int = Field(10, ge=1, le=50)


class SearchMessagesArguments(MessageFilterArguments):
    query: QueryText
    by: SearchKind = Field("rank", description='keyword takes "phrases", AND, OR and -word.')


class ListMessagesArguments(MessageFilterArguments):
    order: Literal["desc", "asc"] = "desc"
    cursor: Text | None = None
    include_retracted: bool = False


class GetNeighborsArguments(Request):
    message_id: Id
    before: int = Field(3, ge=0, le=30)
    after: int = Field(3, ge=0, le=30)


class Quote(Request):
    message_id: Id
    quote: Text = Field(description="One unbroken run of the message's words, copied exactly.")


class ClaimArgument(Request):
    text: Text
    citations: list[Quote] = Field(max_length=30)


class CheckCitationsArguments(Request):
    claims: list[ClaimArgument] = Field(max_length=200)


class WorkingMemoryArguments(Request):
    conversation_id: Id | None = Field(None, description="For a conversation's own. Without it, the user's.")


class UpdateWorkingMemoryArguments(WorkingMemoryArguments, Change):
    content: GivenContent


class WriteNoteArguments(Request):
    content: QueryText
    type: NoteType | None = None
    tags: Tags = Field([])
    confidence: Confidence = "medium"
    source: Literal["user_explicit", "agent_inferred"] = "agent_inferred"
    evidence: list[Quote] = Field([], max_length=50)


class SearchNotesArguments(Request):
    query: QueryText
    limit: int = Field(10, ge=1, le=50)


class NoteIdArguments(Request):
    note_id: Id


class UpdateNoteArguments(NoteIdArguments):
    content: QueryText


class ResolveConflictArguments(NoteIdArguments):
    keep: Literal["this", "other", "both"]
