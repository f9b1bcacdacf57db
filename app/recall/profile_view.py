"""A view that is the user's profile, made without a chat model."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from app.citations.lines import cite
from app.citations.schemas import Claim
from app.log.message import Message
from app.profile.lines import heading, in_reading_order
from app.profile.marks import Mark
from app.recall.view import View, source_line
from app.text.analysis import is_chinese
from app.text.tokens import count_tokens

_ASKED_HEADING = {False: "On the question:", True: "与问题相关："}
_CONSTRAINTS = frozenset(["allergy", "medication", "condition", "restriction", "money"])
_PREFERENCES = frozenset(["food", "preference", "routine", "hobby", "instruction"])


class ProfileQuotes(NamedTuple):
    marks: list[Mark]  # The most important first.
    messages: dict[str, Message]
    no_room: int  # How many further marks did not fit.


def write_profile(profile: ProfileQuotes, asked: View, question: str, max_tokens: int) -> tuple[View, list[Mark]]:
    """The view, and the marks that fitted. It begins with `asked`, the quotes that were found for the question."""
    quoted = {message.message_id: message for message in asked.evidence}
    messages, chinese = profile.messages | quoted, is_chinese(question)
    marks = [mark for mark in profile.marks if not _is_within(mark, asked.claims)]

    def view_of(count: int) -> View:
        return _view(asked.claims, marks[:count], messages, chinese)

    fitting = bisect_right(range(1, len(marks) + 1), max_tokens, key=lambda count: count_tokens(view_of(count).text))
    return view_of(fitting), [mark for mark in profile.marks if mark not in marks[fitting:]]


def profile_data(marks: Sequence[Mark]) -> dict[str, list[str]]:
    """The quotes in the three lists of the skill `user-profile`."""
    data: dict[str, list[str]] = {"preferences": [], "background": [], "constraints": []}
    for mark in in_reading_order(marks):
        if mark.subject in _PREFERENCES:
            data["preferences"].append(mark.quote)
        elif mark.subject in _CONSTRAINTS:
            data["constraints"].append(mark.quote)
        else:
            data["background"].append(mark.quote)
    return data


def _is_within(mark: Mark, claims: Sequence[Claim]) -> bool:
    return any(
        citation.message_id == mark.message_id and citation.start <= mark.span_start and mark.span_end <= citation.end
        for claim in claims
        for citation in claim.citations
    )


def _view(asked: Sequence[Claim], marks: Sequence[Mark], messages: Mapping[str, Message], chinese: bool) -> View:
    claims = {
        mark: Claim(text=mark.quote, citations=[cite(messages[mark.message_id], mark.span)], match="strong", rank=rank)
        for rank, mark in enumerate(marks, len(asked) + 1)
    }
    groups = {_ASKED_HEADING[chinese]: list(asked)} if asked else {}
    for topic, topic_marks in groupby(in_reading_order(marks), lambda mark: mark.topic):
        groups[heading(topic, chinese)] = [claims[mark] for mark in topic_marks]
    cited = {citation.message_id for claim in (*asked, *claims.values()) for citation in claim.citations}
    evidence = sorted((messages[message_id] for message_id in cited), key=lambda message: message.order)
    numbers = {message.message_id: number for number, message in enumerate(evidence, 1)}

    def lines(group: list[Claim]) -> list[str]:
        citations = [citation for claim in group for citation in claim.citations]
        citations.sort(key=lambda citation: (numbers[citation.message_id], citation.start))
        by_message = groupby(citations, lambda citation: citation.message_id)
        return [
            source_line(numbers[message_id], messages[message_id], (citation.quote for citation in of_message), chinese)
            for message_id, of_message in by_message
        ]

    text = "\n\n".join("\n".join([title, *lines(group)]) for title, group in groups.items())
    return View(text, [claim for group in groups.values() for claim in group], evidence)
