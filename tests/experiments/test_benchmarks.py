"""The benchmarks' mechanics. The scripted model's scores say nothing about quality."""

import argparse
import json

import numpy as np
import pytest

from experiments import answers
from experiments.histories import load
from experiments.retrieval import fuse, recall_at
from experiments.scoring import token_f1
from experiments.training import Example, fit
from tests.support.endpoints import ChatEndpoint, claim, completion, failure, submit
from tests.support.processes import ROOT, run
from tests.support.quoth import ids, ok, refused

# Our own text, in LoCoMo's format and with the kinds of slip that its labels have.
SAMPLE = {
    "sample_id": "made-up",
    "conversation": {
        "speaker_a": "Ada",
        "session_10_date_time": "9:05 am on 2 June, 2024",
        "session_10": [
            {"speaker": "Ben", "dia_id": "D10:1", "text": "Look!", "blip_caption": "a kite", "query": "hint"}
        ],
        "session_2_date_time": "1:30 pm on 4 May, 2024",
        "session_2": [{"speaker": "Ada", "dia_id": "D2:1", "text": "I own 3 hives"}],
        "session_11_date_time": "1:30 pm on 4 July, 2024",
    },
    "qa": [
        {"question": "How many hives?", "answer": 3, "evidence": ["D:2:01"], "category": 4},
        {"question": "What kite?", "answer": "a red kite", "evidence": ["D10:1; D2:1", "D9:9"], "category": 1},
        {"question": "When is the fair?", "answer": "May", "evidence": [], "category": 2},
        {"question": "Ben's hives?", "adversarial_answer": "3", "evidence": ["D2:1"], "category": 5},
    ],
}


@pytest.fixture
def locomo(tmp_path):
    path = tmp_path / "locomo.json"
    path.write_text(json.dumps([SAMPLE], indent=1))
    return path


@pytest.fixture
def chat():
    with ChatEndpoint() as endpoint:
        yield endpoint


def test_locomo_is_read_as_published(locomo):
    [history] = load(locomo)
    assert [(message["ts"][:16], message["content"]) for message in history.messages] == [
        ("2024-05-04T13:30", "I own 3 hives"),
        ("2024-06-02T09:05", "Look! [shares a kite]"),
    ]
    assert [(question.evidence, question.answer) for question in history.answerable] == [
        (["D2:1"], "3"),
        (["D10:1", "D2:1"], "a red kite"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labelled_histories_are_read_however_saved_and_bad_labels_are_named(tmp_path, encoding):
    history = {
        "id": 1,
        "messages": [{"message_id": 7, "content": "辣"}],
        "questions": [{"question": "?", "evidence": [7]}],
    }
    path, line = tmp_path / "mine.jsonl", json.dumps(history, ensure_ascii=False)
    path.write_bytes(f"{line}\r\n\r\n{line}\r\n".encode(encoding))
    assert [loaded.questions[0].evidence for loaded in load(path)] == [["7"], ["7"]]
    path.write_bytes(f"{line}\n{line.replace('[7]', '[8]')}".encode(encoding))
    with pytest.raises(SystemExit, match="line 2: evidence names no message: 8"):
        load(path)


def test_the_measures():
    assert recall_at(["a", "b", "c"], ["a", "c", "z", "y"], 2) == 0.25
    assert fuse(["a", "b"], ["c", "b"])[0] == "b"
    assert token_f1("The red kites", "a red kite") == 1 and token_f1("", "kite") == 0
    assert token_f1("kite", "red kite") == token_f1("风筝", "红色风筝") == pytest.approx(2 / 3)


def test_training_learns_what_no_weighted_sum_can():
    rng = np.random.default_rng(0)

    def example():
        a, b = rng.permutation([[0, 1], *[[0, 0], [1, 1]] * 5]).T[:: rng.choice([1, -1])]
        return Example({"a": a, "b": b}, (a != b) * 1.0)

    scorer = fit([example() for _ in range(200)], ["a", "b"])
    assert all(
        unseen.target[scorer.score(scorer.columns(unseen.signals)).argmax()]
        for unseen in (example() for _ in range(50))
    )


def model(body):
    said = body["messages"][-1]["content"]
    if "tools" not in body:
        return completion(content=json.dumps({"label": "CORRECT" if '"answer":"3"' in said else "wrong"}))
    if "How many hives" in said:
        return submit(claim("Three.", "D2:1", "3 hives"), answer="3")
    if "What kite" in said:
        return submit(claim("A kite.", "D10:1", "a kite"), answer="kite")
    return failure(400) if "the fair" in said else submit()


async def test_the_answer_benchmark_scores_counts_errors_and_resumes(start, chat, locomo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QUOTH_JUDGE_BASE_URL", chat.url)
    monkeypatch.setenv("QUOTH_JUDGE_MODEL", "judge")
    chat.play(model)
    async with start(embedding_model="none", **chat.settings) as quoth:
        options = argparse.Namespace(
            file=locomo, url=str(quoth.http.base_url), out=tmp_path, run_id="r", concurrency=3, limit=None
        )
        summary = await answers.measure(options)
        assert (summary["questions"], summary["errors"], summary["judge"], summary["f1"]) == (3, 1, 0.333, 0.556)
        assert (summary["unanswerable"]["abstained"], summary["citations_on_labelled_evidence"]) == (1, 1)
        assert {request["model"] for request in chat.requests if "tools" not in request} == {"judge"}

        journal = tmp_path / "r/predictions.jsonl"
        kept = [line for line in journal.read_text().splitlines() if "What kite" not in line]
        journal.write_text("\n".join(kept) + '\n{"key": "made-up/1", "cat')
        chat.play(model)
        assert await answers.measure(options) == summary == json.loads((tmp_path / "r/summary.json").read_text())
        assert len(chat.requests) == 3 and len(journal.read_text().splitlines()) == 4


async def test_the_benchmark_routes_exist_only_when_asked_for(start, chat, quoth):
    case = {"question": "How many?", "gold_answer": 3, "pred_answer": "3", "category": 4}
    refused(await quoth.post("/v1/bench/locomo/judge", case), 404)
    async with start(embedding_model="none", bench_routes=True, **chat.settings) as bench:
        chat.play(model)
        await bench.user().say({"message_id": "D2:1", "content": "I own 3 hives"})
        answered = ok(await bench.post("/v1/bench/locomo/qa", {"question": "How many hives?"}, {"X-User-Id": "ada"}))
        assert (answered["answer"], ids(answered, "evidence")) == ("3", ["D2:1"])
        for given, label in [("3", "CORRECT"), ("a few", "WRONG"), ("", "WRONG")]:
            assert ok(await bench.post("/v1/bench/locomo/judge", {**case, "pred_answer": given}))["label"] == label
        chat.play(completion(content="It is not CORRECT."))
        refused(await bench.post("/v1/bench/locomo/judge", case), 502)


def test_the_performance_command_prints_each_call_beside_its_floor(open_folder):
    command = "python -m experiments.performance experiments/sample.jsonl --only reads --sizes 40 --others 2"
    result = run(*command.split(), "--questions", "2", "--data-dir", open_folder / "data", cwd=ROOT)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("/ floor") == 5
