"""The labelled sentences that the profile's classifier is fitted on. `experiments/corpus/README.md` has their forms."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from app.models.kinds import Kind
from app.profile.cues import doubt_after
from app.text.analysis import UNSPACED_CHARACTER, is_chinese
from app.text.chunking import Span
from app.text.embedded_spans import sentence_spans
from experiments.histories import CORPUS, History, load
from experiments.tuning.corpus import read_lines

# The topics of the tuning text under each subject. Passing matters, such as errands, have none.
_TOPICS = {
    "name": "name nickname gender-pronouns",
    "age": "age birthday",
    "origin": "nationality hometown native-language languages-spoken religion visa-status childhood",
    "self": "personality height-build appearance clothes-size shoe-size handedness values-politics",
    "residence": "city-lived-in previous-homes street-neighbourhood time-zone local-climate",
    "household": "kind-of-home rent-mortgage housemates landlord renovation garden houseplants kitchen-equipment "
    "furniture heating-utilities internet-provider neighbours",
    "belongings": "car bicycle-motorbike driving-licence phone computer gadgets camera tools-diy",
    "money": "budget savings-goal debts investments insurance subscriptions taxes salary",
    "job": "occupation employer previous-jobs working-hours remote-or-office job-search promotion own-business "
    "side-job retirement",
    "workplace": "boss colleagues current-project clients programming-stack software-tools",
    "study": "school-university degree-subject exams thesis teachers language-learning courses-certificates "
    "skill-level",
    "partner": "partner relationship-status wedding-anniversary ex-partner",
    "children": "children childs-school childs-interests childs-health pregnancy-baby childcare",
    "family": "mother father parents-health siblings grandparents in-laws nieces-nephews-cousins bereavement "
    "others-birthdays others-tastes others-diets",
    "friends": "best-friend friends-news",
    "pets": "dog cat other-pets pet-health",
    "allergy": "food-allergy drug-allergy hay-fever-other-allergy",
    "medication": "medication dose supplements",
    "condition": "chronic-condition injury surgery back-joint-pain mental-health hearing mobility-access phobias "
    "neurodivergence motion-sickness",
    "wellbeing": "therapy sleep weight eyesight teeth skin-hair blood-test-results doctor smoking vaccinations",
    "restriction": "vegetarian-vegan religious-diet intolerance diet-plan alcohol",
    "food": "favourite-food disliked-food spice-tolerance coffee-tea cooking-habits favourite-restaurant sweets-snacks",
    "preference": "clothing-style favourite-colour brands-shopping ethical-shopping travel-style lodging-preference "
    "flight-preference transport-preference crowds-noise weather-preference learning-style gift-preference "
    "scent-materials music-taste books-taste films",
    "routine": "daily-routine weekly-routine commute breakfast-lunch-habits",
    "hobby": "running gym-strength swimming ball-sports yoga-meditation hiking-outdoors winter-water-sports "
    "team-supported instrument-singing tv-series podcasts-news video-games board-games crafts drawing-writing "
    "dancing volunteering-clubs collections",
    "instruction": "reply-length reply-tone reply-language units-formats code-style topics-to-avoid",
    "plan": "upcoming-trip bookings appointments moving-plans party-event life-goals planned-purchase",
}
_SUBJECT_OF = {topic: subject for subject, topics in _TOPICS.items() for topic in topics.split()}
# These may be true and lasting, but do not belong in every prompt.
_SECRETS = frozenset(["id-documents", "bank-cards", "where-things-are-kept"])
_STATE_NOTHING = (Kind.UNREAL, Kind.PASTED, Kind.GENERAL, Kind.ASK, Kind.FOLLOWUP, Kind.TALK, Kind.FILLER)
_FACTS_IN_A_FRAME = (1, 1, 2, 3)
_INTRODUCTIONS = 250  # In each language.
_FACT = re.compile("⟦(.*)⟧", re.DOTALL)


class Label(NamedTuple):
    span: Span
    is_lasting: bool
    subject: str | None = None


@dataclass(frozen=True)
class LabelledText:
    content: str
    spans: list[Span]
    labels: list[Label]  # A span that is in doubt has none.
    source: str


def tuning_text() -> Iterator[LabelledText]:
    """Examples from the tuning text. The tuned model has seen all of it, and is too sure of it."""
    for text in (text for line in read_lines() for text in line):
        subject, whole = _SUBJECT_OF.get(text.topic or ""), Span(0, len(text.text))
        states = text.kind in (Kind.SAID, Kind.UPDATE)
        # The specific ones are often fragments, or near misses that tell nothing.
        if states and subject and (text.kind is Kind.UPDATE or not text.is_specific):
            yield LabelledText(text.text, [whole], [Label(whole, True, subject)], "tuning")
        elif text.kind in _STATE_NOTHING or (text.topic in _SECRETS and states) or text.kind is Kind.REQUEST:
            yield LabelledText(text.text, [whole], [Label(whole, False)], "tuning")


def messages() -> Iterator[LabelledText]:
    """Whole messages, which the tuned model has not seen."""
    facts: list[str] = []
    for file in sorted(CORPUS.glob("profile/*.txt")):
        for subject, text in _rows(file):
            yield _with_fact(text, subject, "plain" if "plain" in file.name else file.stem.partition("-")[0])
            facts += _FACT.findall(text)
    yield from _framed(facts)
    yield from _introductions()
    for history in load(CORPUS / "fit"):
        for message in (message for message in history.messages if message["role"] == "user"):
            yield _from_history(message["content"], message["message_id"] in (history.about_user or ()), "history")
    for history in (history for history in load(CORPUS / "unrelated") if "/fit-" in history.id):
        yield from (_from_history(content, False, "unrelated") for content in _standing_alone(history))


def _standing_alone(history: History) -> Iterator[str]:
    """The user's messages, less those that only earlier ones show to be play.

    As examples, those would teach the classifier to doubt plain statements.
    """
    for _, turns in groupby(history.messages, lambda message: message["conversation_id"]):
        contents = [turn["content"] for turn in turns if turn["role"] == "user"]
        yield from (content for index, content in enumerate(contents) if not doubt_after(contents[:index]))


def _rows(file: Path) -> Iterator[tuple[str, str]]:
    for row in filter(None, file.read_text(encoding="utf-8").splitlines()):
        label, text = row.split(": ", 1)
        yield label, text.replace("\\n", "\n")


def _framed(facts: list[str]) -> Iterator[LabelledText]:
    """The same words as the user's own and as someone else's, so that only the frame can tell them apart."""
    rng = random.Random(0)
    by_language = {chinese: [fact for fact in facts if is_chinese(fact) == chinese] for chinese in (False, True)}
    for label, frame in _rows(CORPUS / "frames.txt"):
        for count in _FACTS_IN_A_FRAME:
            filling = _as_sentences(rng.sample(by_language[bool(UNSPACED_CHARACTER.search(frame))], count))
            yield _with_fact(frame.replace("{}", f"⟦{filling}⟧" if label == "own" else filling), None, "framed")


def _introductions() -> Iterator[LabelledText]:
    """Messages of several plain facts in a row.

    Every written message has only one fact, which alone would teach that a second is false.
    """
    rng = random.Random(0)
    rows = [(subject, text) for subject, text in _rows(CORPUS / "profile/lasting-plain.txt") if subject != "none"]
    for chinese in (False, True):
        in_language = [(subject, re.sub("[⟦⟧]", "", text)) for subject, text in rows if is_chinese(text) == chinese]
        names, others = (
            [text for subject, text in in_language if (subject == "name") == wanted] for wanted in (True, False)
        )
        for _ in range(_INTRODUCTIONS):
            facts = rng.sample(names, rng.randint(0, 1)) + rng.sample(others, rng.randint(1, 4))
            yield _with_fact(f"⟦{_as_sentences(facts)}⟧", None, "introduction")
            for _ in range(2):
                facts = rng.sample(rng.choice([names, others, others]), 1)
                facts += rng.sample(others, rng.randint(1, 2))
                yield _with_fact(f"⟦{_as_one_sentence(facts, chinese, rng)}⟧", None, "introduction")


def _as_sentences(facts: list[str]) -> str:
    texts = (fact.rstrip(",，.。 ") for fact in facts)
    return "".join(f"{text}。" if is_chinese(text) else f"{text[0].upper()}{text[1:]}. " for text in texts).strip()


def _as_one_sentence(facts: list[str], chinese: bool, rng: random.Random) -> str:
    *first, last = (fact.rstrip(",，.。!！ ") for fact in facts)
    if chinese:
        return rng.choice("，， ").join([*first, last.removeprefix(rng.choice(["我", ""]))]) + rng.choice(["。", ""])
    return ", ".join(first) + rng.choice([" and ", " and ", ", and ", ", "]) + last + rng.choice([".", ".", ""])


def _with_fact(text: str, subject: str | None, source: str) -> LabelledText:
    """Labels the sentences of a text whose fact, if any, is between ⟦ and ⟧. One that barely overlaps gets no label."""
    content = text.replace("⟦", "").replace("⟧", "")
    spans = sentence_spans(content)
    match = _FACT.search(text)
    fact = Span(match.start(), match.end() - len("⟦⟧")) if match else Span(0, 0)
    labels = []
    for span in spans:
        shared = min(span.end, fact.end) - max(span.start, fact.start)
        if shared <= 0:
            labels.append(Label(span, False))
        elif 2 * shared >= min(span.end - span.start, fact.end - fact.start):
            labels.append(Label(span, True, subject))
    return LabelledText(content, spans, labels, source)


def _from_history(content: str, is_about_user: bool, source: str) -> LabelledText:
    """Labels a message of a history.

    Its label does not say which sentence is about the user, so only a span that is the whole message counts as lasting.
    """
    spans = sentence_spans(content)
    labelled = [span for span in spans if not is_about_user or span.of(content) == content.strip()]
    return LabelledText(content, spans, [Label(span, is_about_user) for span in labelled], source)
