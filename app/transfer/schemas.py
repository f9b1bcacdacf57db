"""The options and the report of an import."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from app.log.fields import Id, Request, Text, UtcTime
from app.search.schemas import Zone

DateOrder = Literal["dmy", "mdy", "ymd"]


def _encoding(name: str) -> str:
    try:
        b"\n\0\0\0".decode(name, "replace")
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise ValueError("is not a text encoding, such as utf-8, big5 or shift_jis") from None


class ImportOptions(Request):
    dry_run: bool = Field(False, description="Reports what would be stored, and stores nothing.")
    date_order: DateOrder | None = Field(
        None, description="The order of day, month and year in dates such as 02/03/26."
    )
    timezone: Zone | None = Field(None, description="The IANA zone of times that name none. By default UTC.")
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = Field(None, description="By default it is detected.")
    conversation_id: Id | None = Field(None, description="For messages that have none.")
    source_user: Id | None = Field(None, description="Whose messages to take, from a file of several users'.")


class ImportQuery(ImportOptions):
    filename: Text = Field("body", max_length=255, description="What the report calls the file.")


class Problem(BaseModel):
    file: str
    position: str
    message: str


class Preview(BaseModel):
    ts: UtcTime | None
    role: str
    content: str


class ImportReport(BaseModel):
    dry_run: bool
    import_id: str | None = Field(None, description="`DELETE …/messages?import_id=` erases the messages that it added.")
    formats: list[str] = []
    inserted: int = Field(0, description="Messages.")
    ignored: int = Field(0, description="Messages that were already stored.")
    revisions_inserted: int = Field(0, description="Of working memory and notes, and retractions.")
    revisions_ignored: int = 0
    failed: int = Field(0, description="Bad records. The rest of the file was still read.")
    problems: list[Problem] = Field([], description="The first 1,000 of them.")
    skipped: dict[str, int] = Field({}, description="What was left out on purpose, by reason.")
    preview: list[Preview] = Field([], description="The start of the first few messages.")
    warnings: list[str] = []


class ImportProgress(BaseModel):
    file: str
    bytes_read: int
    bytes_total: int
    messages: int
