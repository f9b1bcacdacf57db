"""The check that a model's claims must pass. Only a claim whose quotes are in stored messages gets through."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from app.citations.evidence import Evidence
from app.citations.lines import cite
from app.citations.quotes import Quotable
from app.citations.schemas import Citation, Claim, Finding
from app.citations.submit_tool import SUBMIT
from app.errors import InvalidArgument, invalid_fields
from app.log.message import Message
from app.log.read import MessageReader
from app.log.visibility import Visibility
from app.metrics import DROPPED_CITATIONS
from app.models.chat import Json
from app.models.chat_replies import json_object
from app.offload import in_thread, total_chars
from app.text.clean import clean_json

_MAX_JSON_DEPTH = 32


def _decoded(value: Any) -> Any:
    """Decodes a nested value that was sent as a string of JSON, as small models often do."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return clean_json(json.loads(value), _MAX_JSON_DEPTH)
    return value


def _known_finding(value: Any) -> Any:
    return value if value in get_args(Finding) else None


class _Lenient(BaseModel, coerce_numbers_to_str=True):
    pass


class _Quote(_Lenient):
    message_id: str
    quote: str


class _Claim(_Lenient):
    text: str
    citations: Annotated[list[_Quote], BeforeValidator(_decoded)] = Field([], max_length=30)


class Submission(_Lenient):
    claims: Annotated[list[_Claim], BeforeValidator(_decoded)] = Field(max_length=200)
    answer: str | None = None
    finding: Annotated[Finding | None, BeforeValidator(_known_finding)] = None
    data: Annotated[Any, BeforeValidator(_decoded)] = None


@dataclass
class Checked:
    """The claims that passed the check, the messages that they cite, and what was wrong with the rest."""

    claims: list[Claim] = field(default_factory=list)
    messages: dict[str, Message] = field(default_factory=dict)
    answer: str | None = None
    finding: Finding | None = None
    data: Any = None
    problems: list[str] = field(default_factory=list)  # For the model.
    warnings: list[str] = field(default_factory=list)  # For the caller. They repeat none of the model's words.


def submission_in(text: str) -> Json | None:
    """Returns a submission that was written as text: bare, or as a tool call that the server did not recognise."""
    written = json_object(text) or {}
    if written.get("name") == SUBMIT:
        written = _decoded(written.get("arguments") or written.get("parameters"))
    return written if isinstance(written, dict) and "claims" in written else None


async def check_claims(
    reader: MessageReader, visible: Visibility, evidence: Evidence, submission: Submission
) -> Checked:
    """Keeps the claims whose quotes are all in messages that the model was shown and that are still visible."""
    cited = {evidence.real_id(citation.message_id) for claim in submission.claims for citation in claim.citations}
    # Read again, because a message may have been erased since the model saw it.
    stored = await reader.messages(visible, list(cited & evidence.shown.keys()))
    checked = Checked(messages={message.message_id: message for message in stored})
    chars = total_chars(message.content for message in stored) + 100 * len(submission.claims)
    await in_thread(chars, lambda: _check_each(submission.claims, evidence, checked))
    return checked


def _check_each(claims: list[_Claim], evidence: Evidence, checked: Checked) -> None:
    texts = {message_id: Quotable(message.content) for message_id, message in checked.messages.items()}
    for number, claim in enumerate(claims, 1):
        results = [_citation(quote, evidence, checked.messages, texts) for quote in claim.citations]
        problems = [result for result in results if isinstance(result, str)]
        DROPPED_CITATIONS.inc(len(problems))
        if not (results and claim.text.strip()):
            problems.append("it needs a text and at least one citation")
        checked.problems += [f"claim {number}: {problem}" for problem in problems]
        if not problems:
            citations = [result for result in results if isinstance(result, Citation)]
            checked.claims.append(Claim(text=claim.text.strip(), citations=citations))


def _citation(
    given: _Quote, evidence: Evidence, stored: dict[str, Message], texts: dict[str, Quotable]
) -> Citation | str:
    """Returns the citation of a true quote, or else the problem to tell the model."""
    message_id = evidence.real_id(given.message_id)
    if message_id not in stored:  # The same words whether it is missing, hidden or another user's.
        return f"[{given.message_id[:60]}] is not among the messages that you were shown and may cite"
    span = texts[message_id].find(given.quote, evidence.shown[message_id].span.start)
    if not span:
        return f"the quote is not in [{given.message_id[:60]}]: copy one unbroken run of its words exactly"
    return cite(stored[message_id], span)


def parse_submission(arguments: Json | None) -> Submission:
    if arguments is None:
        raise InvalidArgument("The arguments were not a JSON object.")
    try:
        return Submission.model_validate(arguments)
    except ValidationError as error:
        raise invalid_fields(error.errors()) from None
