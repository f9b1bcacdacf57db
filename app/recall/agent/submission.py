"""Checks a view that the model submits. Only what passes here reaches a caller."""

from app.citations.claims import Checked, Submission, check_claims, parse_submission
from app.citations.evidence import Evidence
from app.log.read import MessageReader
from app.log.visibility import Visibility
from app.models.chat import Json
from app.offload import in_thread, total_chars
from app.offload.schemas import schema_problem
from app.recall.task import Task
from app.recall.view import View, write_view
from app.text.chunking import Span
from app.text.clean import clean_text


async def check_from_outside(
    reader: MessageReader, visible: Visibility, submission: Submission
) -> tuple[View, list[str]]:
    """Checks the claims of a model that searched by itself, and so may cite any visible message.

    Returns the view and the problems.
    """
    evidence = Evidence(handles=False)
    cited = [clean_text(citation.message_id) for claim in submission.claims for citation in claim.citations]
    for message in await reader.messages(visible, cited):
        evidence.admit(message, Span(0, 0))
    checked = await check_claims(reader, visible, evidence, submission)
    claim_texts = " ".join(claim.text for claim in checked.claims)
    chars = total_chars(citation.quote for claim in checked.claims for citation in claim.citations) + len(claim_texts)
    return await in_thread(chars, lambda: write_view(checked.claims, checked.messages, claim_texts)), checked.problems


class SubmissionChecker:
    def __init__(self, reader: MessageReader, task: Task, evidence: Evidence) -> None:
        self._reader = reader
        self._task = task
        self._evidence = evidence

    async def check(self, arguments: Json | None) -> Checked:
        """Checks the claims, then the answer and data. Raises InvalidArgument if `arguments` are not a view."""
        submission = parse_submission(arguments)
        checked = await check_claims(self._reader, self._task.visible, self._evidence, submission)
        if dropped := len(submission.claims) - len(checked.claims):
            checked.warnings.append(
                f"{dropped} of {len(submission.claims)} claims failed the citation check and were dropped, "
                "with any answer and data."
            )
        else:
            await self._check_conclusions(submission, checked)
        return checked

    async def _check_conclusions(self, submission: Submission, checked: Checked) -> None:
        answer = (submission.answer or "").strip() or None
        if not checked.claims:
            if answer:
                checked.problems.append("an answer needs claims that support it; if nothing is known, omit it")
                checked.warnings.append("The model's answer had no claim to support it, and was dropped.")
            return
        checked.answer, checked.finding = answer, submission.finding
        if not answer and self._task.skill.options.answer == "required":
            checked.problems.append("this skill needs an answer")
            checked.warnings.append("The model gave no answer, though the skill asks for one.")
        if self._task.schema and (problem := await schema_problem(self._task.schema.document, submission.data, "data")):
            checked.problems.append(problem)
            checked.warnings.append("The model's data did not fit the skill's schema, and was dropped.")
        elif self._task.schema:
            checked.data = submission.data
