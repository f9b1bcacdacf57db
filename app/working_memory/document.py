"""The document and its edits, as functions without effects. Each returns a new document, or refuses."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from app.errors import InvalidArgument, NotFound, TooLarge
from app.offload.schemas import schema_problem
from app.text.clean import clean_json, one_line
from app.text.json_text import dump_json
from app.working_memory.schemas import MAX_DEPTH, Content, MemoryRevision, Replace, Write

# The fields that stay from one revision to the next until they are changed, even after the content expires.
_SETTINGS = ("template", "json_schema", "ttl_seconds")


@dataclass(frozen=True)
class Document:
    content: Content | None = None  # None if it was never written, was deleted, or has expired.
    template: str | None = None
    json_schema: dict[str, Any] | None = None
    ttl_seconds: int | None = None

    @classmethod
    def of(cls, revision: MemoryRevision | None, moment: datetime) -> "Document":
        if not revision:
            return cls()
        settings = {name: getattr(revision, name) for name in _SETTINGS}
        return cls(revision.content if revision.is_live(moment) else None, **settings)

    @property
    def is_json(self) -> bool:
        return self.json_schema is not None or isinstance(self.content, dict)

    @property
    def blank(self) -> Content:
        """The content before anything is filled in: an empty object under a schema, and otherwise the template."""
        return {} if self.json_schema is not None else self.template or ""

    @property
    def text(self) -> str:
        content = self.blank if self.content is None else self.content
        return content if isinstance(content, str) else dump_json(content)

    def same_as(self, other: "Document") -> bool:
        # As JSON, because Python holds that true equals 1.
        return dump_json(vars(self)) == dump_json(vars(other))

    def check_format(self) -> None:
        if self.template is not None and not isinstance(self.content, str):
            raise InvalidArgument("content: under a template it is Markdown. Send a string, or template: null.")

    async def check_schema(self, with_content: bool) -> None:
        field = "content" if with_content else None
        if self.json_schema is not None and (problem := await schema_problem(self.json_schema, self.content, field)):
            raise InvalidArgument(problem)

    def check_size(self, limit: int) -> None:
        texts = {"content": self.text, "template": self.template or "", "schema": dump_json(self.json_schema)}
        for field, text in texts.items():
            if (size := len(text.encode())) > limit:
                raise TooLarge(f"{field}: {size} bytes, and the limit is {limit} (QUOTH_MAX_WORKING_MEMORY_BYTES)")


def written(before: Document, write: Write, merge: bool, max_bytes: int) -> Document:
    """The document after a PUT, or with `merge` after a PATCH."""
    document = _configured(before, write)
    # Content that is only the blank form of an earlier template or schema counts as none.
    is_outdated_blank = before.content == before.blank and before.blank != document.blank
    base = write.initial_content if before.content is None or is_outdated_blank else before.content
    content = _decoded(base if write.content is None else write.content, document)
    if merge and isinstance(write.content, str) and isinstance(base, dict):
        content = _json_object(write.content)
    if merge and write.content is not None and isinstance(content, dict):
        if isinstance(base, str) and write.json_schema is None:
            raise InvalidArgument("content: this working memory is Markdown, so send all of it as a string")
        content = _merged(base, content)
    document = replace(document, content=document.blank if content is None else content)
    document.check_size(max_bytes)
    document.check_format()
    _refuse_blanking(before, document)
    if merge and not document.text.strip() and before.text.strip():
        raise InvalidArgument("content: is empty, and would wipe the data. PUT or DELETE can do that.")
    return document


def replaced(before: Document, edit: Replace, max_bytes: int) -> Document:
    """The document with the one occurrence of `find` replaced. With an empty `find`, the new text is appended."""
    if before.is_json:
        raise InvalidArgument("find: this working memory is JSON. Change it with PATCH.")
    text = before.text
    if not edit.find:
        document = replace(before, content=_appended(text, edit.replace))
    elif before.content is None and not before.template:
        raise NotFound("There is no working memory to search. An empty find would begin one.")
    else:
        start, end = _only_place(text, edit.find)
        document = replace(before, content=text[:start] + edit.replace + text[end:])
    document.check_size(max_bytes)
    return document


def _appended(text: str, addition: str) -> str:
    """The text with the addition starting on a new line."""
    needs_line_end = text and addition and not text.endswith("\n") and not addition.startswith(("\r", "\n"))
    return f"{text}\n{addition}" if needs_line_end else text + addition


def _only_place(text: str, find: str) -> tuple[int, int]:
    """The start and end of the one occurrence of `find`, or else a refusal.

    Either kind of line end matches the other. Occurrences that overlap count as several.
    """
    plain, wanted = text.replace("\r\n", "\n"), find.replace("\r\n", "\n")
    if (start := plain.find(wanted)) < 0:
        raise InvalidArgument("find: does not occur in the working memory")
    if plain.find(wanted, start + 1) >= 0:
        times = max(2, plain.count(wanted))
        raise InvalidArgument(f"find: occurs {times} times or more. Add the text around it, so that it occurs once.")
    # Where each character of `plain`, and its end, is in `text`.
    places = [match.start() for match in re.finditer(r"\r\n|.|\Z", text, re.DOTALL)]
    return places[start], places[start + len(wanted)]


def _configured(before: Document, write: Write) -> Document:
    """The document with the write's settings. A template and a schema exclude each other: one removes the other."""
    changes = {name: getattr(write, name) for name in _SETTINGS if name in write.model_fields_set}
    if write.template is not None:
        changes["json_schema"] = None
    if write.json_schema is not None:
        changes["template"] = None
    return replace(before, **changes)


def _decoded(content: Content | None, document: Document) -> Content | None:
    """The content, parsed if it is a string and there is a schema. Models often send an object as a string."""
    return _json_object(content) if isinstance(content, str) and document.json_schema is not None else content


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := clean_json(json.loads(text), MAX_DEPTH), dict):
            return value
    raise InvalidArgument(
        'content: this working memory is JSON, so send an object. A PUT with "schema": null can make it Markdown.'
    )


def _merged(base: Any, patch: dict[str, Any]) -> dict[str, Any]:
    """RFC 7396: objects merge, null deletes, and anything else replaces."""
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), value) if isinstance(value, dict) else value
    return merged


def _refuse_blanking(before: Document, after: Document) -> None:
    """Refuse to replace data with the blank template, which models sometimes send back by mistake."""
    template = one_line(after.template or "")
    had_data = before.content is not None and one_line(before.text) not in ("", one_line(before.template or ""))
    if template and had_data and one_line(after.text) == template and one_line(before.text) != template:
        raise InvalidArgument("content: is the blank template, and would wipe the data. DELETE it to start again.")
