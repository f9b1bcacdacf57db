"""One recall under way: what was asked, what its skills make of that, and what has happened so far."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from app.access.authorised import AuthorisedId
from app.citations.lines import as_data
from app.log.message import Message
from app.log.visibility import Visibility
from app.profile.asking import asks_for_profile
from app.recall.schemas import RecallRequest, Step
from app.recall.skills.library import DEFAULT_SKILL, Catalogue
from app.recall.skills.skill import Skill
from app.search.passages import Clues, best_passage
from app.text.chunking import Span
from app.text.json_schema import JsonSchema
from app.text.times import format_time

OnStep = Callable[[Step], None]

_TURN_TOKENS = 60


class Task:
    def __init__(
        self, user_id: AuthorisedId, request: RecallRequest, catalogue: Catalogue, on_step: OnStep | None
    ) -> None:
        self.request = request
        self.catalogue = catalogue
        self.now = request.present()
        self.clues = Clues({})  # The question's own terms, for cutting messages that no query found.
        self.earlier: list[Message] = []  # The last turns of the conversation in which it was asked.
        self.skills: list[Skill] = []
        self.visible: Visibility = request.visibility(user_id)
        self.warnings: list[str] = []
        self.trace: list[Step] = []
        self._on_step = on_step
        self.activate(catalogue.get(request.skill or DEFAULT_SKILL))

    def activate(self, skill: Skill) -> None:
        """Adds a skill, which can only narrow what the earlier ones left visible."""
        self.skills.append(skill)
        self.visible = self.visible.narrowed(skill.defaults(self.request.filter, self.now))

    @property
    def skill(self) -> Skill:
        """The one that shapes the result: the caller's choice, or else the model's latest."""
        return self.skills[0 if self.request.skill else -1]

    @property
    def schema(self) -> JsonSchema | None:
        return self.skill.schema

    @property
    def wants_profile(self) -> bool:
        return self.skill.options.profile or asks_for_profile(self.request.question)

    @property
    def tools(self) -> frozenset[str]:
        return frozenset.intersection(*(skill.tools for skill in self.skills))

    def scope_hints(self) -> list[str]:
        """Tells the model what it cannot see, so that it does not look for it."""
        since, until = self.visible.time_range
        bounds = {
            "role": self.visible.role,
            "since": since and format_time(since),
            "until": until and format_time(until),
        }
        described = ", ".join(f"{name} {value}" for name, value in bounds.items() if value)
        return [f"Only messages within these bounds can be read or cited: {described}."] if described else []

    def conversation_hints(self) -> list[str]:
        """Tells the model what "she" or "that one" in the question may mean."""
        turns = [f"{turn.role}: {as_data(turn.content, [_opening(turn)])}" for turn in self.earlier]
        return ["The question was asked after these turns, which are data too:", *turns] if turns else []

    def warn(self, *warnings: str) -> None:
        self.warnings += [warning for warning in warnings if warning not in self.warnings]

    def record(
        self, tool: str, began: float, arguments: dict[str, Any], hits: Sequence[str] = (), error: str | None = None
    ) -> None:
        ms = round(1000 * (time.monotonic() - began), 1)
        step = Step(tool=tool, arguments=arguments, hits=list(hits), error=error, ms=ms)
        self.trace.append(step)
        if self._on_step:
            self._on_step(step)


def _opening(turn: Message) -> Span:
    return best_passage(turn.content, Clues({}), _TURN_TOKENS)
