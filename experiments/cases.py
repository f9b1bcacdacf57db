"""Asks the core every labelled question, and keeps the candidates and their signals for fitting."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from app.access.grant import OPERATOR
from app.log.visibility import Visibility
from app.search.ranking.followups import earlier_turns
from app.search.ranking.ordering import MeasuredCandidates
from app.search.ranking.pool import Floats
from app.search.ranking.scorer import RankingMode
from app.search.ranking.signals import measure
from app.service import Service
from app.text.times import parse_time
from experiments.driver import progress
from experiments.fitting import open_core
from experiments.histories import History, Question, load
from experiments.variants import variants


@dataclass(frozen=True)
class Case:
    source: str
    variant: str
    history: str
    question: Question
    measured: MeasuredCandidates
    is_evidence: Floats  # 1 or 0 for each candidate.

    def withheld(self) -> "Case":
        """The same question, had its evidence never been said. The replies to it go too, as they may repeat it."""
        candidates, is_evidence = self.measured.candidates, self.is_evidence > 0
        replies_to_evidence = np.roll(is_evidence, 1) & candidates.pool.replies
        hidden = self.measured.echoes | is_evidence | replies_to_evidence
        measured = MeasuredCandidates(candidates, hidden, measure(candidates, hidden))
        unanswerable = self.question.model_copy(update={"evidence": []})
        return replace(
            self, variant="withheld", question=unanswerable, measured=measured, is_evidence=np.zeros(len(is_evidence))
        )


async def collect(paths: list[Path]) -> dict[RankingMode, list[Case]]:
    cases: dict[RankingMode, list[Case]] = {}
    async with open_core() as (service, driver):
        for path in paths:
            versions = [version for history in load(path) if history.fit is not False for version in variants(history)]
            users = await driver.store([history for _, history in versions])
            with progress() as bar:
                for user, (variant, history) in bar.track(
                    list(zip(users, versions, strict=True)), description=path.name
                ):
                    for question in [*history.answerable, *history.unanswerable(for_fitting=True)]:
                        for measured in await _measure(service, user, history, question):
                            labels = _labels(history, question, measured)
                            case = Case(path.stem, variant, history.id, question, measured, labels)
                            cases.setdefault(measured.candidates.mode, []).append(case)
    return cases


async def _measure(service: Service, user: str, history: History, question: Question) -> list[MeasuredCandidates]:
    """The question's candidates and their signals, for each ranking mode that the configured embedder allows."""
    earlier, visible = [], Visibility(OPERATOR.authorise(user))
    if question.conversation_id:
        earlier = await earlier_turns(service.reader, visible.user_id, question.conversation_id, None)
    now, measured = parse_time(history.now(question)), []
    for mode in RankingMode:
        candidates = await service.ranker.gatherer.gather(visible, question.question, now, 10, earlier, mode)
        if candidates.pool.seqs and candidates.mode is mode:
            measured.append(MeasuredCandidates.of(candidates))
    return measured


def _labels(history: History, question: Question, measured: MeasuredCandidates) -> Floats:
    seqs = [
        seq for seq, message in enumerate(history.messages, 1) if str(message.get("message_id")) in question.evidence
    ]
    return np.isin(measured.candidates.pool.seqs, seqs).astype(float)
