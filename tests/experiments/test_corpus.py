"""The corpus is what the docs say it is, and nothing that is held out is trained on."""

import random

from app.models.kinds import Kind
from app.text.analysis import is_chinese
from experiments.histories import CORPUS, load
from experiments.tuning import batches
from experiments.tuning.corpus import Text, read_lines
from experiments.variants import with_conversations

LINES = read_lines()
TEXTS = {text.text for line in LINES for text in line}


def test_the_tuning_text_is_large_varied_and_half_chinese():
    topics = {line[0].topic for line in LINES} - {None}
    assert len(TEXTS) > 42_000 and len(topics) == 215
    assert {topic for line in LINES for topic in line[0].topics} == topics
    assert {text.kind for line in LINES for text in line} == set(Kind)
    assert 0.47 < sum(map(is_chinese, TEXTS)) / len(TEXTS) < 0.53


def test_no_held_out_evidence_is_in_the_tuning_text_or_the_fitted_histories():
    fitted = {message["content"] for history in load(CORPUS / "fit") for message in history.messages}
    evidence = {
        message["content"]
        for history in load(CORPUS / "check")
        for message in history.messages
        if any(message["message_id"] in question.evidence for question in history.questions)
    }
    assert len(evidence) > 200 and not evidence & (TEXTS | fitted)


def test_a_pass_has_each_line_once():
    dealt = [text for batch in batches.one_pass(LINES, random.Random(0)) for text in batch]
    assert len(dealt) == len(set(dealt)) == sum(map(len, LINES))


def test_a_question_needs_the_statements_of_its_topics_and_not_someone_elses():
    def text(kind, *topics):
        return Text("", kind, topics[0], frozenset(topics))

    others = [text(Kind.SAID, "car"), text(Kind.UPDATE, "commute"), text(Kind.SAID, "dog"), text(Kind.OTHER, "car")]
    assert batches.labels([text(Kind.REQUEST, "car", "commute")], others).tolist() == [[1, 1, -1, -1]]


def test_stored_questions_follow_the_turns_before_them(tmp_path):
    lines = ["== 2026-03-02 09:10", "user#job: Ann flies\\ncargo", "? followup | her job? | job | About Ann | Go on"]
    (tmp_path / "ann.txt").write_text("\n".join(lines))
    history = with_conversations(load(tmp_path)[0], store_questions=True)
    assert [(message["role"], message["content"]) for message in history.messages] == [
        ("user", "Ann flies\ncargo"),
        ("user", "About Ann"),
        ("assistant", "Go on"),
        ("user", "her job?"),
    ]
    assert history.questions[0].conversation_id == history.messages[-1]["conversation_id"] != "chat-1"
