"""The tools that a host's model gets. None takes a user."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from app.access.authorised import AuthorisedId
from app.access.grant import Grant
from app.citations.claims import Submission
from app.citations.lines import excerpt
from app.log.fields import Deletion
from app.log.message import Message
from app.log.schemas import Batch, MessageIds, NeighborsQuery, RangeQuery
from app.log.visibility import Filter, TimeRange, Visibility
from app.mcp.arguments import (
    Around,
    Asking,
    Checking,
    Finding,
    Listing,
    Naming,
    Noting,
    Placing,
    ProfileArguments,
    Resolving,
    Rewording,
    Searching,
    Storing,
    Updating,
)
from app.notes.schemas import NewNote, NoteSearch, NoteUpdate, Resolution
from app.offload import in_thread
from app.profile.schemas import ProfileQuery
from app.recall.schemas import RecallRequest
from app.search.passages import Clues, chars_near_clues
from app.service import Service
from app.working_memory.schemas import ReadQuery, Write

_PASSAGE_TOKENS, _ANCHOR_TOKENS = 300, 2000
_MAY_NOT_ERASE = Grant("write")  # Whatever the key allows, a model never erases.
_RECALL_FIELDS = {"memory_view", "answer", "finding", "data", "claims", "notes", "status", "match", "warnings"}
_NOTE_FIELDS = {
    "note_id",
    "version",
    "content",
    "type",
    "tags",
    "status",
    "conflicts_with",
    "suggested_winner",
    "evidence",
}


@dataclass(frozen=True)
class Tool:
    description: str
    arguments: type[BaseModel]
    run: Callable[[Service, AuthorisedId, Any], Awaitable[dict[str, Any]]]
    writes: bool
    replaces: bool  # Whether it does more than add, which MCP calls destructive even where it can be undone.


TOOLS: dict[str, Tool] = {}


def _tool(arguments: type[BaseModel], writes: bool = False, replaces: bool = False) -> Callable[[Any], None]:
    """A function's name and docstring are what the model reads."""

    def register(run: Any) -> None:
        TOOLS[run.__name__] = Tool(" ".join(run.__doc__.split()), arguments, run, writes, replaces)

    return register


@_tool(Storing, writes=True)
async def append_messages(core: Service, user: AuthorisedId, given: Storing) -> dict[str, Any]:
    """Add what was said to the long-term log, word for word. Store the user's and your own turns as they happen.
    Never store a summary, or anything that you recalled.
    """
    items = [{"conversation_id": given.conversation_id} | each.model_dump(exclude_none=True) for each in given.messages]
    return (await core.appender.append(user, Batch.model_validate({"items": items}))).model_dump(mode="json")


@_tool(Asking)
async def recall(core: Service, user: AuthorisedId, given: Asking) -> dict[str, Any]:
    """Ask what was said in earlier conversations. Use it first whenever the user's past, preferences or plans could
    matter. It returns dated quotes that were checked, and any stored notes that bear on the question. A weak match is
    only possibly relevant. The status no_evidence means that it was never discussed.
    """
    result = await core.recall(user, RecallRequest(**vars(given)))
    return result.model_dump(mode="json", include=_RECALL_FIELDS)


@_tool(ProfileArguments)
async def get_profile(core: Service, user: AuthorisedId, given: ProfileArguments) -> dict[str, Any]:
    """What the user has said about themselves: name, home, work, people, health, diet, preferences, standing
    instructions and plans, as dated quotes. Call it when a conversation begins. Within a topic the latest comes last.
    """
    profile = await core.profiles.profile(user, ProfileQuery(max_tokens=given.max_tokens))
    return profile.model_dump(mode="json", exclude_none=True)


@_tool(Searching)
async def search_messages(core: Service, user: AuthorisedId, given: Searching) -> dict[str, Any]:
    """Search the log yourself, when recall was not enough: reword the query, or narrow it by time or role."""
    narrowing = Filter(
        role=given.role,
        conversation_id=given.conversation_id,
        time_range=TimeRange(since=given.since, until=given.until),
    )
    found, warnings, _ = await core.find(Visibility(user).narrowed(narrowing), given.query, given.by, given.limit)
    return {"items": await _passages(found), "warnings": warnings}


@_tool(Listing)
async def list_messages(core: Service, user: AuthorisedId, given: Listing) -> dict[str, Any]:
    """List messages by time, the newest first. Use it for "what did we talk about last week"."""
    query = RangeQuery(**given.model_dump(exclude={"limit"}), page_size=given.limit)
    page = await core.reader.range(query.visibility(user), query)
    return {"items": await _all_shown(page.items), "next_cursor": page.next_cursor}


@_tool(Around)
async def get_neighbors(core: Service, user: AuthorisedId, given: Around) -> dict[str, Any]:
    """Read a message at greater length, with those around it in its conversation. An answer often follows a hit."""
    query = NeighborsQuery(before=given.before, after=given.after, scope="conversation")
    around = await core.reader.neighbors(Visibility(user), given.message_id, query)
    return {"items": await _all_shown(around.items, given.message_id)}


@_tool(MessageIds, writes=True, replaces=True)
async def retract_messages(core: Service, user: AuthorisedId, given: MessageIds) -> dict[str, Any]:
    """Stop messages from being recalled, as when the user says that one was wrong or was not theirs. It erases
    nothing, and reinstate_messages undoes it. A fact that has merely changed needs only its new message.
    """
    return (await core.retractor.change(user, "retract", given)).model_dump(exclude={"user_id"})


@_tool(MessageIds, writes=True)
async def reinstate_messages(core: Service, user: AuthorisedId, given: MessageIds) -> dict[str, Any]:
    """Undo a retraction."""
    return (await core.retractor.change(user, "reinstate", given)).model_dump(exclude={"user_id"})


@_tool(Checking)
async def check_citations(core: Service, user: AuthorisedId, given: Checking) -> dict[str, Any]:
    """Check that each claim's quotes are really in the messages that it cites. Call it before you answer from what you
    searched, and use only the claims that it returns. It proves that the words were said, not that they are true.
    """
    view, problems = await core.check_citations(user, Submission.model_validate(given.model_dump()))
    return {"memory_view": view.text, "claims": [each.model_dump() for each in view.claims], "problems": problems}


@_tool(Placing)
async def get_working_memory(core: Service, user: AuthorisedId, given: Placing) -> dict[str, Any]:
    """Read your small standing document about the user or the task. Do so at the start of a conversation."""
    if not (revision := await core.working_memory.live(user, ReadQuery(conversation_id=given.conversation_id))):
        return {"content": None, "version": 0}
    return revision.model_dump(mode="json", include={"content", "version", "template", "json_schema"})


@_tool(Updating, writes=True, replaces=True)
async def update_working_memory(core: Service, user: AuthorisedId, given: Updating) -> dict[str, Any]:
    """Change the working memory. Send Markdown whole, keeping what still holds. If it is JSON, send an object of only
    what changes, where null deletes a key.
    """
    write = Write(content=given.content, expected_version=given.expected_version)
    revision = await core.working_memory.write(user, given.conversation_id, write, merge=True)
    return revision.model_dump(mode="json", include={"content", "version"})


@_tool(Noting, writes=True)
async def write_note(core: Service, user: AuthorisedId, given: Noting) -> dict[str, Any]:
    """Store one conclusion, as when the user says "remember this". Set source to user_explicit only if they said it.
    If the status comes back as conflict, ask the user which holds, and call resolve_conflict.
    """
    return _note(await core.notes.book.write(user, NewNote.model_validate(given.model_dump())))


@_tool(Finding)
async def search_notes(core: Service, user: AuthorisedId, given: Finding) -> dict[str, Any]:
    """Find stored notes by meaning and keyword. Notes are conclusions, and not evidence of what was said."""
    found = await core.search_notes(user, NoteSearch(query_text=given.query, top_k=given.limit))
    return {"items": [_note(each) for each in found.items], "warnings": found.warnings}


@_tool(Rewording, writes=True, replaces=True)
async def update_note(core: Service, user: AuthorisedId, given: Rewording) -> dict[str, Any]:
    """Give a note new content. Its earlier versions are kept."""
    return _note(await core.notes.book.update(user, given.note_id, NoteUpdate(content=given.content)))


@_tool(Naming, writes=True, replaces=True)
async def delete_note(core: Service, user: AuthorisedId, given: Naming) -> dict[str, Any]:
    """Delete a note that no longer holds. An operator can bring it back."""
    return _note(await core.notes.book.delete(user, given.note_id, Deletion(), _MAY_NOT_ERASE))


@_tool(Resolving, writes=True, replaces=True)
async def resolve_conflict(core: Service, user: AuthorisedId, given: Resolving) -> dict[str, Any]:
    """Settle a note's conflict: keep this note, the other, or both."""
    keep = "both" if given.keep == "both" else given.keep == "this"
    return _note(await core.notes.book.resolve(user, given.note_id, Resolution(keep=keep)))


def _note(note: BaseModel) -> dict[str, Any]:
    return note.model_dump(mode="json", include=_NOTE_FIELDS)


async def _all_shown(messages: Sequence[Message], anchor: str = "") -> list[dict[str, Any]]:
    return await _passages([(message, Clues({})) for message in messages], anchor)


async def _passages(found: Sequence[tuple[Message, Clues]], anchor: str = "") -> list[dict[str, Any]]:
    def cut_each() -> list[dict[str, Any]]:
        return [
            _shown(message, clues, _ANCHOR_TOKENS if message.message_id == anchor else _PASSAGE_TOKENS)
            for message, clues in found
        ]

    return await in_thread(chars_near_clues(message.content for message, _ in found), cut_each)


def _shown(message: Message, clues: Clues, max_tokens: int) -> dict[str, Any]:
    said = f"{message.local_time.isoformat(timespec='minutes')} {message.local_time:%A}"
    fields = message.model_dump(
        include={"message_id", "role", "name", "conversation_id", "retracted"}, exclude_none=True
    )
    calls = {"tool_calls": excerpt(text, Clues(clues.weights), max_tokens)} if (text := message.tool_text) else {}
    return fields | {"said": said, "content": excerpt(message.content, clues, max_tokens)} | calls
