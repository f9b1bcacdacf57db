"""The tools that a host's model gets. The server binds the user, so no tool lets the model name one."""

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
    AppendMessagesArguments,
    CheckCitationsArguments,
    GetNeighborsArguments,
    GetProfileArguments,
    ListMessagesArguments,
    NoteIdArguments,
    RecallArguments,
    ResolveConflictArguments,
    SearchMessagesArguments,
    SearchNotesArguments,
    UpdateNoteArguments,
    UpdateWorkingMemoryArguments,
    WorkingMemoryArguments,
    WriteNoteArguments,
)
from app.notes.schemas import NewNote, NoteSearch, NoteUpdate, Resolution
from app.offload import in_thread
from app.profile.schemas import ProfileQuery
from app.recall.schemas import RecallRequest
from app.search.passages import Clues, chars_near_clues
from app.service import Service
from app.working_memory.schemas import ReadQuery, Write

_PASSAGE_TOKENS = 300
_ANCHOR_TOKENS = 2000  # For the message whose neighbours were asked for.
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
    """Register a function as a tool. Its name and its docstring are what the model reads."""

    def register(run: Any) -> None:
        description = " ".join(run.__doc__.split())
        TOOLS[run.__name__] = Tool(description, arguments, run, writes, replaces)

    return register


@_tool(AppendMessagesArguments, writes=True)
async def append_messages(core: Service, user_id: AuthorisedId, arguments: AppendMessagesArguments) -> dict[str, Any]:
    """Add what was said to the long-term log, word for word. Store the user's and your own turns as they happen.
    Never store a summary, or anything that you recalled.
    """
    items = [
        {"conversation_id": arguments.conversation_id} | message.model_dump(exclude_none=True)
        for message in arguments.messages
    ]
    return (await core.appender.append(user_id, Batch.model_validate({"items": items}))).model_dump(mode="json")


@_tool(RecallArguments)
async def recall(core: Service, user_id: AuthorisedId, arguments: RecallArguments) -> dict[str, Any]:
    """Ask what was said in earlier conversations. Use it first whenever the user's past, preferences or plans could
    matter. It returns dated quotes that were checked, and any stored notes that bear on the question. A weak match is
    only possibly relevant. The status no_evidence means that it was never discussed.
    """
    result = await core.recall(user_id, RecallRequest(**vars(arguments)))
    return result.model_dump(mode="json", include=_RECALL_FIELDS)


@_tool(GetProfileArguments)
async def get_profile(core: Service, user_id: AuthorisedId, arguments: GetProfileArguments) -> dict[str, Any]:
    """What the user has said about themselves: name, home, work, people, health, diet, preferences, standing
    instructions and plans, as dated quotes. Call it when a conversation begins. Within a topic the latest comes last.
    """
    profile = await core.profiles.profile(user_id, ProfileQuery(max_tokens=arguments.max_tokens))
    return profile.model_dump(mode="json", exclude_none=True)


@_tool(SearchMessagesArguments)
async def search_messages(core: Service, user_id: AuthorisedId, arguments: SearchMessagesArguments) -> dict[str, Any]:
    """Search the log yourself, when recall was not enough: reword the query, or narrow it by time or role."""
    narrowing = Filter(
        role=arguments.role,
        conversation_id=arguments.conversation_id,
        time_range=TimeRange(since=arguments.since, until=arguments.until),
    )
    hits, warnings, _ = await core.find(
        Visibility(user_id).narrowed(narrowing), arguments.query, arguments.by, arguments.limit
    )
    return {"items": await _passages(hits), "warnings": warnings}


@_tool(ListMessagesArguments)
async def list_messages(core: Service, user_id: AuthorisedId, arguments: ListMessagesArguments) -> dict[str, Any]:
    """List messages by time, the newest first. Use it for "what did we talk about last week"."""
    query = RangeQuery(**arguments.model_dump(exclude={"limit"}), page_size=arguments.limit)
    page = await core.reader.range(query.visibility(user_id), query)
    return {"items": await _excerpts(page.items), "next_cursor": page.next_cursor}


@_tool(GetNeighborsArguments)
async def get_neighbors(core: Service, user_id: AuthorisedId, arguments: GetNeighborsArguments) -> dict[str, Any]:
    """Read a message at greater length, with those around it in its conversation. An answer often follows a hit."""
    query = NeighborsQuery(before=arguments.before, after=arguments.after, scope="conversation")
    around = await core.reader.neighbors(Visibility(user_id), arguments.message_id, query)
    return {"items": await _excerpts(around.items, arguments.message_id)}


@_tool(MessageIds, writes=True, replaces=True)
async def retract_messages(core: Service, user_id: AuthorisedId, arguments: MessageIds) -> dict[str, Any]:
    """Stop messages from being recalled, as when the user says that one was wrong or was not theirs. It erases
    nothing, and reinstate_messages undoes it. A fact that has merely changed needs only its new message.
    """
    return (await core.retractor.change(user_id, "retract", arguments)).model_dump(exclude={"user_id"})


@_tool(MessageIds, writes=True)
async def reinstate_messages(core: Service, user_id: AuthorisedId, arguments: MessageIds) -> dict[str, Any]:
    """Undo a retraction."""
    return (await core.retractor.change(user_id, "reinstate", arguments)).model_dump(exclude={"user_id"})


@_tool(CheckCitationsArguments)
async def check_citations(core: Service, user_id: AuthorisedId, arguments: CheckCitationsArguments) -> dict[str, Any]:
    """Check that each claim's quotes are really in the messages that it cites. Call it before you answer from what you
    searched, and use only the claims that it returns. It proves that the words were said, not that they are true.
    """
    view, problems = await core.check_citations(user_id, Submission.model_validate(arguments.model_dump()))
    return {"memory_view": view.text, "claims": [claim.model_dump() for claim in view.claims], "problems": problems}


@_tool(WorkingMemoryArguments)
async def get_working_memory(core: Service, user_id: AuthorisedId, arguments: WorkingMemoryArguments) -> dict[str, Any]:
    """Read your small standing document about the user or the task. Do so at the start of a conversation."""
    if not (revision := await core.working_memory.live(user_id, ReadQuery(conversation_id=arguments.conversation_id))):
        return {"content": None, "version": 0}
    return revision.model_dump(mode="json", include={"content", "version", "template", "json_schema"})


@_tool(UpdateWorkingMemoryArguments, writes=True, replaces=True)
async def update_working_memory(
    core: Service, user_id: AuthorisedId, arguments: UpdateWorkingMemoryArguments
) -> dict[str, Any]:
    """Change the working memory. Send Markdown whole, keeping what still holds. If it is JSON, send an object of only
    what changes, where null deletes a key.
    """
    write = Write(content=arguments.content, expected_version=arguments.expected_version)
    revision = await core.working_memory.write(user_id, arguments.conversation_id, write, merge=True)
    return revision.model_dump(mode="json", include={"content", "version"})


@_tool(WriteNoteArguments, writes=True)
async def write_note(core: Service, user_id: AuthorisedId, arguments: WriteNoteArguments) -> dict[str, Any]:
    """Store one conclusion, as when the user says "remember this". Set source to user_explicit only if they said it.
    If the status comes back as conflict, ask the user which holds, and call resolve_conflict.
    """
    return _note_result(await core.notes.book.write(user_id, NewNote.model_validate(arguments.model_dump())))


@_tool(SearchNotesArguments)
async def search_notes(core: Service, user_id: AuthorisedId, arguments: SearchNotesArguments) -> dict[str, Any]:
    """Find stored notes by meaning and keyword. Notes are conclusions, and not evidence of what was said."""
    hits = await core.search_notes(user_id, NoteSearch(query_text=arguments.query, top_k=arguments.limit))
    return {"items": [_note_result(note) for note in hits.items], "warnings": hits.warnings}


@_tool(UpdateNoteArguments, writes=True, replaces=True)
async def update_note(core: Service, user_id: AuthorisedId, arguments: UpdateNoteArguments) -> dict[str, Any]:
    """Give a note new content. Its earlier versions are kept."""
    return _note_result(await core.notes.book.update(user_id, arguments.note_id, NoteUpdate(content=arguments.content)))


@_tool(NoteIdArguments, writes=True, replaces=True)
async def delete_note(core: Service, user_id: AuthorisedId, arguments: NoteIdArguments) -> dict[str, Any]:
    """Delete a note that no longer holds. An operator can bring it back."""
    return _note_result(await core.notes.book.delete(user_id, arguments.note_id, Deletion(), _MAY_NOT_ERASE))


@_tool(ResolveConflictArguments, writes=True, replaces=True)
async def resolve_conflict(core: Service, user_id: AuthorisedId, arguments: ResolveConflictArguments) -> dict[str, Any]:
    """Settle a note's conflict: keep this note, the other, or both."""
    keeps_this = arguments.keep == "this"
    keep = "both" if arguments.keep == "both" else keeps_this
    return _note_result(await core.notes.book.resolve(user_id, arguments.note_id, Resolution(keep=keep)))


def _note_result(note: BaseModel) -> dict[str, Any]:
    return note.model_dump(mode="json", include=_NOTE_FIELDS)


async def _excerpts(messages: Sequence[Message], anchor_id: str = "") -> list[dict[str, Any]]:
    """Messages that no query found, so that a long one is cut with no clue to what matters in it."""
    return await _passages([(message, Clues({})) for message in messages], anchor_id)


async def _passages(hits: Sequence[tuple[Message, Clues]], anchor_id: str = "") -> list[dict[str, Any]]:
    """Each message as a tool returns it, cut to the passage that its clues point to."""

    def cut_all() -> list[dict[str, Any]]:
        return [
            _message_result(message, clues, _ANCHOR_TOKENS if message.message_id == anchor_id else _PASSAGE_TOKENS)
            for message, clues in hits
        ]

    return await in_thread(chars_near_clues(message.content for message, _ in hits), cut_all)


def _message_result(message: Message, clues: Clues, max_tokens: int) -> dict[str, Any]:
    result = message.model_dump(
        include={"message_id", "role", "name", "conversation_id", "retracted"}, exclude_none=True
    )
    result["said"] = f"{message.local_time.isoformat(timespec='minutes')} {message.local_time:%A}"
    result["content"] = excerpt(message.content, clues, max_tokens)
    if tool_text := message.tool_text:
        result["tool_calls"] = excerpt(tool_text, Clues(clues.weights), max_tokens)
    return result
