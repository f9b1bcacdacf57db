"""`quoth import` and `quoth export`."""

from __future__ import annotations

import shlex
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from app.cli.common import AsJson, DryRun, User, open_output, progress, request, say, show, with_core

if TYPE_CHECKING:
    from app.service import Service
    from app.transfer.schemas import ImportProgress, ImportReport

commands = typer.Typer()


def _field_option(meaning: str) -> Any:
    return typer.Option(help=meaning, rich_help_panel="For other JSON and CSV")


@commands.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(help="Files, folders, or - for standard input.")],
    user: User,
    dry_run: DryRun = False,
    date_order: Annotated[str | None, typer.Option(help="dmy, mdy or ymd, for dates such as 02/03/26.")] = None,
    timezone: Annotated[str | None, typer.Option(help="The zone of times that name none.", show_default="UTC")] = None,
    encoding: Annotated[str | None, typer.Option(show_default="detected")] = None,
    conversation: Annotated[str | None, typer.Option(help="A conversation for messages that have none.")] = None,
    source_user: Annotated[
        str | None, typer.Option(help="Whose messages to take, from a file of several users'.")
    ] = None,
    me: Annotated[str | None, typer.Option(help="In a chat between people, your name there.")] = None,
    redact: Annotated[
        bool | None, typer.Option(help="Mask credentials and card numbers.", show_default="for coding sessions")
    ] = None,
    content_field: Annotated[str | None, _field_option("The field with the text.")] = None,
    reply_field: Annotated[str | None, _field_option("The field with the assistant's reply, in the same row.")] = None,
    speaker_field: Annotated[
        str | None, _field_option("The field with the role or the speaker's name, or none.")
    ] = None,
    time_field: Annotated[str | None, _field_option("The field with the time, or none.")] = None,
    conversation_field: Annotated[str | None, _field_option("The field with the conversation's id, or none.")] = None,
    id_field: Annotated[str | None, _field_option("The field with the message's id, or none.")] = None,
    assistant: Annotated[str | None, _field_option("The speaker's name that is the assistant's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Import an export of chats, coding sessions, JSON or CSV. A repeat adds only what is missing.

    Exits with 1 if any record was bad.
    """
    from app.transfer.schemas import ImportOptions

    options = request(
        ImportOptions,
        dry_run=dry_run,
        conversation_id=conversation,
        redact=redact,
        date_order=date_order,
        timezone=timezone,
        encoding=encoding,
        source_user=source_user,
        me=me,
        assistant=assistant,
        content_field=content_field,
        speaker_field=speaker_field,
        time_field=time_field,
        conversation_field=conversation_field,
        id_field=id_field,
        reply_field=reply_field,
    )
    with ExitStack() as stack:
        uploads = [(str(path), path if path.is_dir() else _open(stack, path)) for path in files]

        async def run(core: Service) -> ImportReport:
            with progress("Importing") as update:

                def show_progress(state: ImportProgress) -> None:
                    update(
                        completed=state.bytes_read, total=state.bytes_total, description=f"{state.messages} messages"
                    )

                async with core.importer.admitted(user) as admitted:
                    return await admitted.run(uploads, options, show_progress)

        report = with_core(run)
    show(report, as_json, lambda _: _print_report(report, user))
    raise typer.Exit(1 if report.failed else 0)


@commands.command()
def export(
    user: User,
    output: Annotated[Path | None, typer.Option("--output", "-o", show_default="standard output")] = None,
) -> None:
    """Write a user's whole record as JSON Lines, which `import` reads."""
    from app.log.users import user_state

    async def run(core: Service) -> None:
        if not (await user_state(core.db, user)).epoch:
            say(f"warning: there is no user {user}, so the export is empty", err=True)
        with open_output(output) as file:
            async for block in await core.export(user):
                file.write(block)

    with_core(run)


def _open(stack: ExitStack, path: Path) -> IO[bytes]:
    """Open a file, or standard input for `-`. A pipe is copied to a temporary file, which an import can reread."""
    data = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
    if data.seekable():
        return data
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(data, spool)
    return spool


def _print_report(report: ImportReport, user: str) -> None:
    verb = "Would import" if report.dry_run else "Imported"
    formats = ", ".join(report.formats) or "no records"
    say(f"{verb} {report.inserted} messages ({formats}). {report.ignored} were already there.")
    if (report.inserted or report.revisions_inserted) and report.import_id:
        say(f"To undo it: quoth erase --user {shlex.quote(user)} --import-id {report.import_id}")
    if report.revisions_inserted or report.revisions_ignored:
        say(f"{verb} {report.revisions_inserted} revisions. {report.revisions_ignored} were already there.")
    if report.dry_run:
        for message in report.preview:
            role = "another person" if message.third_party else message.role
            when = (message.local_time or "undated").replace("T", " ")
            who = f"{message.name} ({role})" if message.name else role
            say(f"  {when} {who}: {' '.join(message.content.split())}")
    if report.masked:
        say(f"Masked {report.masked} credentials or card numbers.")
    for reason, count in report.skipped.items():
        say(f"Left out {count}: {reason}")
    for problem in report.problems:
        say(f"{problem.file}, {problem.position}: {problem.message}", err=True)
    if report.failed:
        say(f"{report.failed} bad records were not imported.", err=True)
