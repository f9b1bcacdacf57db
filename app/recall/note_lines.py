"""Stored notes in a view. They stand apart from the quotes, since they are no evidence of what was said."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime

from app.access.authorised import AuthorisedId
from app.citations.lines import excerpt
from app.recall.schemas import RecalledNote
from app.search.passages import Clues
from app.search.ranking.question import Question
from app.text.analysis import is_chinese
from app.text.clean import one_line
from app.text.tokens import count_tokens

# Takes the user and `as_of`, and returns the best first. Notes are a package above this one, so it is passed in.
FindNotes = Callable[[AuthorisedId, Question, datetime | None], Awaitable[list[RecalledNote]]]

# Each of these is keyed by whether the question is in Chinese.
_HEADING = {False: "Stored notes (conclusions, not quotes):", True: "已保存的笔记（是结论，不是原话）："}
_DISPUTED = {False: " (another note contradicts it)", True: "（与另一条笔记矛盾）"}
_RETRACTED = {False: " (it cites a message that was retracted)", True: "（所引用的消息已撤回）"}
_NOTE_TOKENS = 120


def write_notes(notes: Sequence[RecalledNote], question: Question, max_tokens: int) -> tuple[str, list[RecalledNote]]:
    """The text, and the notes that fitted in it."""
    chinese, clues = is_chinese(question.text), Clues(dict.fromkeys(question.terms, 1.0))
    text, shown = _HEADING[chinese], []
    for note in notes:
        doubt = _DISPUTED[chinese] if note.status == "conflict" else ""
        doubt += _RETRACTED[chinese] if note.evidence_retracted else ""
        line = f"\n- {note.updated_at:%Y-%m-%d}{doubt}: {one_line(excerpt(note.content, clues, _NOTE_TOKENS))}"
        if count_tokens(text + line) <= max_tokens:
            text += line
            shown.append(note)
    return text if shown else "", shown
