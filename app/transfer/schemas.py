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
    me: Text | None = Field(None, description="In a chat between people, the user's name or id there.")
    assistant: Text | None = Field(None, description="In JSON or CSV, the speaker's name that is the assistant's.")
    content_field: Text | None = Field(None, description="In JSON or CSV, the field with the text.")
    reply_field: Text | None = Field(None, description="The field with the assistant's reply, in the same row.")
    speaker_field: Text | None = Field(None, description="The field with the role or the speaker's name, or `none`.")
    time_field: Text | None = Field(None, description="The field with the time, or `none`.")
    conversation_field: Text | None = Field(None, description="The field with the conversation's id, or `none`.")
    id_field: Text | None = Field(None, description="The field with the message's id, or `none`.")
    redact: bool | None = Field(
        None, description="Masks credentials and card numbers. By default as QUOTH_REDACT says, or for coding sessions."
    )


class ImportQuery(ImportOptions):
    filename: Text = Field("body", max_length=255, description="What the report calls the file.")


class Problem(BaseModel):
    file: str
    position: str
    message: str


class Preview(BaseModel):
    ts: UtcTime | None
    local_time: str | None = Field(None, description="The same time on the speaker's clock, with its offset.")
    role: str
    name: str | None = None
    third_party: bool = Field(False, description="Whether another person than the user said it.")
    conversation_id: str | None = None
    content: str


class ImportReport(BaseModel):
    dry_run: bool
    import_id: str | None = Field(
        None, description="`DELETE …/messages?import_id=` erases the messages and notes that it added."
    )
    format: str | None = Field(None, description="The first of `formats`.")
    formats: list[str] = []
    inserted: int = Field(0, description="Messages.")
    ignored: int = Field(0, description="Messages that were already stored.")
    revisions_inserted: int = Field(0, description="Of working memory and notes, and retractions.")
    revisions_ignored: int = 0
    masked: int = Field(0, description="Credentials and card numbers that were redacted.")
    failed: int = Field(0, description="Bad records. The rest of the file was still read.")
    problems: list[Problem] = Field([], description="The first 1,000 of them.")
    skipped: dict[str, int] = Field({}, description="What was left out on purpose, by reason.")
    preview: list[Preview] = Field([], description="The start of the first few messages, as they are stored.")
    warnings: list[str] = []


class ImportProgress(BaseModel):
    file: str
    bytes_read: int
    bytes_total: int
    messages: int
