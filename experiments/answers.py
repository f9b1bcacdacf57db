"""Measures answers: the agent with the short-answer skill, scored by token F1 and by a judge model.

python -m experiments.answers FILE [--url URL] [--run-id NAME] [--concurrency N] [--limit N]

Run it again with the same --run-id to go on after an interruption, and to retry errors.
"""

import argparse
import asyncio
import hashlib
import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx
from pydantic import ValidationError

from app.errors import QuothError, load_settings
from app.models.chat import ChatModel, ModelError
from app.models.chat_client import ChatClient
from app.recall.judge import Case, judge
from experiments.driver import Driver, add_service_options, connect, progress
from experiments.histories import UNANSWERABLE, History, Question, load
from experiments.scoring import Prediction, summarise


class Journal:
    """`predictions.jsonl`. Each result is written as it comes, and a question's last line counts."""

    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        identity_file, self._path = folder / "run.json", folder / "predictions.jsonl"
        if identity_file.exists() and json.loads(identity_file.read_bytes()) != identity:
            raise SystemExit(f"{folder} was run on other data or models. Choose another --run-id.")
        identity_file.write_text(json.dumps(identity))
        self.done: dict[str, Prediction] = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            with suppress(ValidationError):  # An interruption can leave half a line.
                prediction = Prediction.model_validate_json(line)
                self.done[prediction.key] = prediction
        self.compact()

    def add(self, prediction: Prediction) -> None:
        self.done[prediction.key] = prediction
        with self._path.open("a", encoding="utf-8") as file:
            file.write(prediction.model_dump_json() + "\n")

    def compact(self) -> None:
        """Rewrites the file with one line for each question."""
        draft = self._path.with_suffix(".new")
        draft.write_text("".join(prediction.model_dump_json() + "\n" for prediction in self.done.values()), "utf-8")
        draft.replace(self._path)


async def _recall(driver: Driver, user: str, history: History, question: Question, key: str) -> Prediction:
    prediction = Prediction(
        key=key,
        category=question.category,
        question=question.question,
        gold_answer=question.answer,
        gold_evidence=question.evidence,
    )
    body = {"question": question.question, "skill": "short-answer", "mode": "agent", "now": history.now(question)}
    try:
        response = await driver.http.post("/v1/recall", json=body, headers={"X-User-Id": user})
    except httpx.HTTPError as error:
        return prediction.model_copy(update={"error": type(error).__name__})
    if not response.is_success:
        return prediction.model_copy(update={"error": f"{response.status_code} {response.text[:300]}"})
    result = response.json()
    cited = [citation["message_id"] for claim in result["claims"] for citation in claim["citations"]]
    # A view that broke down is not a decision to say nothing.
    breakdown = " ".join(result["warnings"]) if result["status"] == "partial" and not result["answer"] else None
    fields = {name: result[name] for name in ("answer", "status", "usage")}
    return prediction.model_copy(update={**fields, "cited": cited, "error": breakdown})


async def _judged(model: ChatModel, prediction: Prediction) -> Prediction:
    """The prediction with the judge's label, if there is an answer to judge."""
    if prediction.category == UNANSWERABLE or (prediction.error and not prediction.answer):
        return prediction
    case = Case(question=prediction.question, gold_answer=prediction.gold_answer or "", pred_answer=prediction.answer)
    try:
        return prediction.model_copy(update={**(await judge(model, case)).model_dump(), "error": None})
    except ModelError as error:
        return prediction.model_copy(update={"error": f"judge: {error.message}"})


async def run(
    driver: Driver, model: ChatModel, histories: list[History], journal: Journal, at_once: int
) -> list[Prediction]:
    users = await driver.store(histories)
    asked = {
        f"{history.id}/{number}": (user, history, question)
        for user, history in zip(users, histories, strict=True)
        for number, question in enumerate(history.questions)
        if question.answer is not None or question.category == UNANSWERABLE
    }
    # A recall that returned is never asked again, or retries would pick the model's luckier tries.
    waiting = [key for key in asked if key not in journal.done or journal.done[key].error]

    async def work() -> None:
        while waiting:
            key = waiting.pop(0)
            earlier = journal.done.get(key)
            prediction = earlier if earlier and earlier.status else await _recall(driver, *asked[key], key)
            journal.add(await _judged(model, prediction))
            bar.advance(task)

    with progress() as bar:
        task = bar.add_task("Answering", total=len(asked), completed=len(asked) - len(waiting))
        await asyncio.gather(*(work() for _ in range(at_once)))
    journal.compact()
    return [journal.done[key] for key in asked]


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    settings = load_settings()
    if not (judge_settings := settings.for_role("judge")):
        raise SystemExit("A judge is needed: set QUOTH_JUDGE_MODEL and QUOTH_JUDGE_BASE_URL, or a chat model.")
    if not (options.url or settings.llm_model):
        raise SystemExit("A chat model is needed: set QUOTH_LLM_BASE_URL and QUOTH_LLM_MODEL, or give --url.")
    histories = [
        history.model_copy(update={"questions": history.questions[: options.limit]}) for history in load(options.file)
    ]
    identity = {
        "data_sha256": hashlib.sha256(options.file.read_bytes()).hexdigest(),
        "model": None if options.url else settings.llm_model,
        "judge_model": judge_settings.llm_model,
    }
    folder = options.out / options.run_id
    journal, model = Journal(folder, identity), ChatClient(judge_settings)
    print(f"Writing to {folder}. To resume: --run-id {options.run_id}", flush=True)
    try:
        async with connect(options.url) as driver:
            summary = identity | summarise(await run(driver, model, histories, journal, options.concurrency))
    finally:
        await model.close()
    (folder / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, help="LoCoMo, or labelled histories whose questions have an answer")
    parser.add_argument("--run-id", default=f"{datetime.now(UTC):%Y%m%d-%H%M%S}")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("locomo"), help="the folder of all runs")
    parser.add_argument("--concurrency", type=int, default=4, choices=range(1, 65), metavar="N")
    parser.add_argument("--limit", type=int, help="only the first N questions of each history")
    add_service_options(parser)
    try:
        print(json.dumps(asyncio.run(measure(parser.parse_args())), indent=1))
    except QuothError as error:
        raise SystemExit(error.message) from None
    except KeyboardInterrupt:
        raise SystemExit("Interrupted. What was answered is kept.") from None


if __name__ == "__main__":
    main()
