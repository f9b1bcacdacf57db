"""What commands share: their options, the way to the core, and printing that treats stored text as text."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from app.access.authorised import AuthorisedId

if TYPE_CHECKING:
    from pydantic import BaseModel

    from app.service import Service

Result = TypeVar("Result")
Model = TypeVar("Model", bound="BaseModel")

_QUIET_SECONDS = 5
_LAST_COLUMN_MIN_WIDTH = 30
_PIPED_TABLE_WIDTH = 200
# Control and text-direction characters, which a terminal would obey instead of showing.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def checked(field: str) -> Callable[[str | None], str | None]:
    """An option's callback, which checks that its value is a valid id, and names `field` if it is not."""

    def check(value: str | None) -> str | None:
        from app.log.fields import checked_id

        return value if value is None else checked_id(value, field)

    return check


def operators_user(user_id: str) -> AuthorisedId:
    """Parse `--user`. Whoever can run a command is the operator, who may reach every user."""
    from app.access.grant import OPERATOR
    from app.log.fields import checked_id

    return OPERATOR.authorise(checked_id(user_id, "user_id"))


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for other programs.")]
User = Annotated[
    AuthorisedId,
    typer.Option("--user", "-u", envvar="QUOTH_USER", parser=operators_user, metavar="ID", help="Whose memory."),
]
AnyUser = Annotated[
    AuthorisedId | None, typer.Option("--user", "-u", parser=operators_user, metavar="ID", show_default="everyone")
]
AsOf = Annotated[str | None, typer.Option(help="Read what was known at this time.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Report what would happen, and change nothing.")]


def request(model: type[Model], **fields: Any) -> Model:
    """Build and validate a request from a command's options. Those that are None keep the request's defaults."""
    from pydantic import ValidationError

    from app.errors import invalid_fields

    try:
        return model.model_validate({name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise invalid_fields(error.errors()) from None


def with_core(
    work: Callable[["Service"], Awaitable[Result]], embedder: bool = False, is_service: bool = False
) -> Result:
    """Open the service, and return what `work` does with it. It joins the embedded database if that is running."""
    from app.cli.running import run_until_stopped
    from app.errors import load_settings
    from app.service import open_service

    settings = load_settings()

    async def run() -> Result:
        async with open_service(settings, embedder=embedder, background=False) as service:
            return await work(service)

    return run_until_stopped(settings, run(), is_service)


def show(result: Model, as_json: bool, for_people: Callable[[Model], None]) -> None:
    """Print the result as JSON, or else with `for_people` and then its warnings."""
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    for_people(result)
    for warning in getattr(result, "warnings", []):
        say(f"warning: {warning}", err=True)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def plain(text: object) -> str:
    """The text, made safe to print on a terminal."""
    return _CONTROL.sub("\ufffd", str(text).replace("\r\n", "\n"))


def say(text: object, err: bool = False) -> None:
    print(plain(text), file=sys.stderr if err else sys.stdout, flush=True)


@contextmanager
def progress(description: str) -> Iterator[Callable[..., None]]:
    """Show a bar on standard error, or a line now and then if that is no terminal. Yields the bar's `update`."""
    from rich.console import Console
    from rich.progress import Progress

    console, last_printed = Console(stderr=True), time.monotonic()
    with Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task_id = bar.add_task(description, total=None)

        def update(**state: Any) -> None:
            nonlocal last_printed
            bar.update(task_id, **state)
            if bar.disable and time.monotonic() - last_printed > _QUIET_SECONDS:
                last_printed = time.monotonic()
                [task] = bar.tasks
                say(task.description + (f" ({task.percentage:.0f}%)" if task.total else ""), err=True)

        yield update


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None.") -> None:
    """Print the rows, or `empty` if there are none. Only the last column wraps, so that an id can be copied."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for header in headers:
        is_last = header == headers[-1]
        grid.add_column(
            header, no_wrap=not is_last, overflow="fold", min_width=_LAST_COLUMN_MIN_WIDTH if is_last else 0
        )
    for row in rows:
        grid.add_row(*(Text(plain("" if cell is None else cell)) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else _PIPED_TABLE_WIDTH
    console.print(grid if grid.row_count else empty, crop=False)


@contextmanager
def open_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Open a file to write, or standard output for None or `-`.

    A file that exists is replaced only by a whole one, and only its owner can read the new one.
    """
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
    else:
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".quoth-") as folder:
            draft = Path(folder, "draft")
            with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path.resolve())
