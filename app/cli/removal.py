"""`quoth retract`, `reinstate`, `erase` and `retention`."""

from __future__ import annotations

from collections.abc import Awaitable
from datetime import UTC
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.common import AsJson, DryRun, User, checked, counted, request, say, show, with_core
from app.cli.queries import Conversation, Since, Until

if TYPE_CHECKING:
    from app.log.retention import Retained
    from app.log.schemas import Erased, ErasureQuery, RetractionOperation
    from app.service import Service

commands = typer.Typer()

MessageIdList = Annotated[list[str], typer.Argument(metavar="MESSAGE_ID...")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


@commands.command()
def retract(message_ids: MessageIdList, user: User, as_json: AsJson = False) -> None:
    """Stop messages from being evidence. They stay in the record, and `reinstate` undoes it."""
    _change(user, "retract", message_ids, as_json)


@commands.command()
def reinstate(message_ids: MessageIdList, user: User, as_json: AsJson = False) -> None:
    """Undo a retraction."""
    _change(user, "reinstate", message_ids, as_json)


@commands.command()
def erase(
    user: User,
    conversation: Conversation = None,
    message: Annotated[str | None, typer.Option(callback=checked("message_id"), help="Only this message.")] = None,
    since: Since = None,
    until: Until = None,
    import_id: Annotated[str | None, typer.Option(help="Only the messages and notes that this import added.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase a user, a conversation, a message, or the messages of a time or an import, for good. It asks first."""
    from app.log.schemas import ErasureQuery

    options = {"since": since, "until": until, "import_id": import_id}
    bounds = {name: value for name, value in options.items() if value is not None}
    if message and (conversation or bounds):
        raise typer.BadParameter("give --message alone, or --conversation, times or --import-id, not both")
    if (dry_run or bounds) and until is None and import_id is None:
        raise typer.BadParameter("--since and --dry-run need --until or --import-id")
    query = request(ErasureQuery, conversation_id=conversation, dry_run=dry_run, **bounds) if bounds else None

    def run(core: Service) -> Awaitable[Erased]:
        if query:
            return core.erase_messages(user, query)
        if message:
            return core.eraser.message(user, message)
        return core.eraser.conversation(user, conversation) if conversation else core.eraser.user(user)

    must_ask = not (yes or dry_run)
    if must_ask and query:
        preview = with_core(lambda core: core.erase_messages(user, query.model_copy(update={"dry_run": True})))
        _confirm(f"{_amount(preview)} of user {user}{_time_bounds(query)}")
    elif must_ask:
        _confirm(f"{_target(message, conversation)} of user {user}")
    erased = with_core(run)
    times = _time_bounds(query) if query else ""
    show(erased, as_json, lambda _: say(f"{_verb(dry_run)} {_amount(erased)}{times}."))


@commands.command()
def retention(
    days: Annotated[float | None, typer.Option(help="The age.", show_default="QUOTH_RETENTION_DAYS")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase every user's messages that are older than some days, for good. It asks first."""
    from app.errors import load_settings
    from app.settings import MAX_RETENTION_DAYS

    age = load_settings().retention_days if days is None else days
    if age is None or not 0 < age <= MAX_RETENTION_DAYS:
        raise typer.BadParameter(f"give --days, above 0 and up to {MAX_RETENTION_DAYS}, or set QUOTH_RETENTION_DAYS")
    if not (yes or dry_run):
        preview = with_core(lambda core: core.retention.apply(age, dry_run=True))
        _confirm(f"EVERY user's messages that are older than {age:g} days: {_retention_summary(preview)}")
    result = with_core(lambda core: core.retention.apply(age, dry_run))
    show(result, as_json, lambda _: say(f"{_verb(dry_run)} {_retention_summary(result)}."))


def _change(user: User, operation: RetractionOperation, message_ids: list[str], as_json: bool) -> None:
    from app.log.schemas import MessageIds

    ids = request(MessageIds, message_ids=message_ids)
    result = with_core(lambda core: core.retractor.change(user, operation, ids))
    verb = "Retracted" if operation == "retract" else "Reinstated"
    summary = f"{verb} {counted(result.changed, 'message')}. {result.unchanged} needed no change."
    show(result, as_json, lambda _: say(summary))


def _time_bounds(query: ErasureQuery) -> str:
    bounds = {"from": query.since, "before": query.until}
    return "".join(f", {word} {moment.astimezone(UTC):%F %H:%M} UTC" for word, moment in bounds.items() if moment)


def _target(message: str | None, conversation: str | None) -> str:
    if message:
        return f"message {message}"
    return f"conversation {conversation}" if conversation else "EVERYTHING"


def _confirm(what: str) -> None:
    typer.confirm(f"Erase {what}? This cannot be undone", abort=True, err=True)


def _verb(dry_run: bool) -> str:
    return "Would erase" if dry_run else "Erased"


def _retention_summary(result: Retained) -> str:
    return (
        f"{counted(result.messages, 'message')} of {counted(result.users, 'user')}, before {result.until:%F %H:%M} UTC"
    )


def _amount(erased: Erased) -> str:
    notes = getattr(erased, "notes", 0)
    return counted(erased.messages, "message") + (f" and {counted(notes, 'note')}" if notes else "")
