"""`quoth recall`, `profile`, `search` and `messages`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from app.cli.common import AsJson, AsOf, Result, User, checked, progress, request, say, show, table, with_core

if TYPE_CHECKING:
    from app.log.message import Message
    from app.log.schemas import Page
    from app.profile.schemas import Profile
    from app.recall.schemas import RecallResult
    from app.search.schemas import LexicalResult, RankedResult, SemanticResult
    from app.service import Service

commands = typer.Typer()

Role = Annotated[str | None, typer.Option(help="Only messages of this role.")]
Conversation = Annotated[str | None, typer.Option(callback=checked("conversation_id"), help="Only this conversation.")]
Since = Annotated[str | None, typer.Option(help="From this time on. With no zone it is UTC.")]
Until = Annotated[str | None, typer.Option(help="Before this time. With no zone it is UTC.")]

_EMBEDDING_SECONDS = 10
_SHOWN_CHARS = 400


@commands.command()
def recall(
    question: str,
    user: User,
    skill: Annotated[str | None, typer.Option(help="One of `quoth skills list`.")] = None,
    mode: Annotated[str | None, typer.Option(help="auto, agent or extractive.")] = None,
    max_tokens: int | None = None,
    role: Role = None,
    conversation: Conversation = None,
    since: Since = None,
    until: Until = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Answer a question with checked quotes."""
    from app.recall.schemas import RecallRequest

    filters = _filter_fields(role, conversation, since, until, as_of)
    options = request(RecallRequest, question=question, skill=skill, mode=mode, max_tokens=max_tokens, **filters)
    show(_with_vectors(user, lambda core: core.recall(user, options)), as_json, _print_view)


@commands.command()
def profile(
    user: User,
    max_tokens: Annotated[
        int | None, typer.Option(help="The most that it takes in a prompt.", show_default="1000")
    ] = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Show what a user has said about themselves."""
    from app.profile.schemas import ProfileQuery

    query = request(ProfileQuery, max_tokens=max_tokens, as_of=as_of)
    show(_with_vectors(user, lambda core: core.profiles.profile(user, query)), as_json, _print_profile)


@commands.command()
def search(
    query: str,
    user: User,
    by: Annotated[
        Literal["rank", "keyword", "meaning"], typer.Option(help="The ranked search, or one of its parts.")
    ] = "rank",
    limit: int = 10,
    role: Role = None,
    conversation: Conversation = None,
    since: Since = None,
    until: Until = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Search a user's messages."""
    from app.search.schemas import LexicalRequest, RankedRequest, SemanticRequest

    fields = {"user_id": user, "query_text": query, **_filter_fields(role, conversation, since, until, as_of)}
    result: LexicalResult | SemanticResult | RankedResult
    if by == "keyword":
        lexical = request(LexicalRequest, page_size=limit, **fields)
        result = with_core(lambda core: core.lexical_search(user, lexical))
    elif by == "meaning":
        semantic = request(SemanticRequest, top_k=limit, **fields)
        result = _with_vectors(user, lambda core: core.semantic_search(user, semantic))
    else:
        ranked = request(RankedRequest, top_k=limit, **fields)
        result = _with_vectors(user, lambda core: core.search(user, ranked))
    show(result, as_json, lambda _: _print_messages(result.items))


@commands.command()
def messages(
    user: User,
    limit: int = 20,
    order: Annotated[str | None, typer.Option(help="desc or asc.")] = None,
    role: Role = None,
    conversation: Conversation = None,
    since: Since = None,
    until: Until = None,
    cursor: Annotated[str | None, typer.Option(help="From the page before.")] = None,
    include_retracted: Annotated[bool, typer.Option("--include-retracted", help="List those too, marked.")] = False,
    as_json: AsJson = False,
) -> None:
    """List a user's messages, the newest first."""
    from app.log.schemas import RangeQuery

    narrowing = {"role": role, "conversation_id": conversation, "since": since, "until": until}
    query = request(
        RangeQuery, page_size=limit, order=order, cursor=cursor, include_retracted=include_retracted, **narrowing
    )
    show(with_core(lambda core: core.reader.range(query.visibility(user), query)), as_json, _print_page)


def _filter_fields(
    role: str | None, conversation: str | None, since: str | None, until: str | None, as_of: str | None
) -> dict[str, Any]:
    times = {"since": since, "until": until} if since or until else None
    return {"filter": {"role": role, "conversation_id": conversation, "time_range": times}, "as_of": as_of}


def _with_vectors(user: User, work: Callable[[Service], Awaitable[Result]]) -> Result:
    """Embed and mark the user's new messages for a limited time, and then run `work`.

    With no server running, nothing else would embed what was imported. The result says what is still pending.
    """

    async def embed_then_work(core: Service) -> Result:
        with progress("Embedding new messages"):
            await core.embeddings.embed_for(user, _EMBEDDING_SECONDS)
            await core.marker.mark_for(user, _EMBEDDING_SECONDS)
        return await work(core)

    return with_core(embed_then_work, embedder=True)


def _print_view(result: RecallResult) -> None:
    say("\n\n".join(filter(None, [result.answer, result.memory_view])))


def _print_profile(profile: Profile) -> None:
    from app.text.clean import one_line

    rows = ((item.topic, f"{item.ts:%F}", one_line(item.quote), item.message_id) for item in profile.items)
    table(["Topic", "Said (UTC)", "Quote", "Id"], rows, "This user has said nothing lasting about themselves.")


def _print_page(page: Page[Message]) -> None:
    _print_messages(page.items)
    if page.next_cursor:
        say(f"More: --cursor {page.next_cursor}")


def _print_messages(messages: Sequence[Message]) -> None:
    from app.citations.lines import attribution
    from app.text.clean import one_line

    def opening(message: Message) -> str:
        text = one_line(message.content[:_SHOWN_CHARS])
        if len(message.content) > _SHOWN_CHARS:
            text += "…"
        return f"(retracted) {text}" if message.retracted else text

    rows = ((message.message_id, attribution(message), opening(message)) for message in messages)
    table(["Id", "Said", "Content"], rows, "No messages.")
