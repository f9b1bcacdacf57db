"""The skills that ship with Quoth, and the operator's own, which win on a shared name."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from app.errors import InvalidArgument
from app.log.fields import Role
from app.recall.skills.skill import BrokenSkill, Skill, load_skill, name_problem, skill_file
from app.settings import bundled

logger = logging.getLogger(__name__)

DEFAULT_SKILL = "recall-default"


class SkillSummary(BaseModel):
    name: str
    description: str
    source: Literal["builtin", "custom"]
    role: Role | None
    window_days: int | None
    tools: list[str]
    data_schema: dict[str, Any] | None
    warnings: list[str]


class SkillProblem(BaseModel):
    name: str = Field(description="The folder's name.")
    error: str


class SkillList(BaseModel):
    items: list[SkillSummary]
    errors: list[SkillProblem] = Field(description="Skills that could not be loaded.")


@dataclass
class Catalogue:
    skills: dict[str, Skill] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)

    def get(self, name: str) -> Skill:
        if name in self.skills:
            return self.skills[name]
        if name in self.broken:
            raise InvalidArgument(f"skill: '{name}' is broken: {self.broken[name]}")
        raise InvalidArgument(f"skill: there is no skill '{name[:100]}'. Known: {', '.join(self.skills)}.")

    def listing(self) -> SkillList:
        return SkillList(
            items=[_summary(skill) for skill in self.skills.values()],
            errors=[SkillProblem(name=name, error=error) for name, error in self.broken.items()],
        )


class SkillLibrary:
    """Reads the operator's folder again when it changes, so a skill can be written without restarts."""

    def __init__(self, custom_folder: Path | None) -> None:
        self._custom_folder = custom_folder
        self._loaded_state: object = None
        self._catalogue = Catalogue()

    def catalogue(self) -> Catalogue:
        if (state := self._state()) != self._loaded_state:
            self._loaded_state, self._catalogue = state, self._load()
        return self._catalogue

    def _state(self) -> object:
        """Returns a value that changes whenever a file of the operator's skills does."""
        state = []
        for folder in skill_folders(self._custom_folder) if self._custom_folder else []:
            with suppress(OSError):
                state += [
                    (path, path.stat().st_mtime_ns) for pattern in ("*", "*/*.json") for path in folder.glob(pattern)
                ]
        return state, bool(self._custom_folder and self._custom_folder.is_dir())

    def _load(self) -> Catalogue:
        catalogue = Catalogue()
        folders = skill_folders(bundled("skills"))
        if self._custom_folder and not self._custom_folder.is_dir():
            catalogue.broken["QUOTH_SKILLS_DIR"] = "it is not a folder"
        elif self._custom_folder:
            folders += skill_folders(self._custom_folder)
        for folder in folders:
            try:
                skill = load_skill(folder)
                catalogue.skills[skill.name] = skill
            except BrokenSkill as error:
                catalogue.broken[folder.name] = error.message
        for name, problem in catalogue.broken.items():
            logger.warning("Skill %s is skipped: %s", name, problem)
        return catalogue


def skill_folders(root: Path) -> list[Path]:
    """`root` itself if it is a skill, or else the folders in it."""
    try:
        if skill_file(root):
            return [root]
        return sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith((".", "_")))
    except OSError:
        return []


def validate_skills(paths: list[Path]) -> dict[Path, list[str]]:
    """The problems of every skill at or under the paths."""
    problems: dict[Path, list[str]] = {}
    for path in paths:
        root = (path.parent if path.is_file() and path == skill_file(path.parent) else path).resolve()
        for folder in skill_folders(root) or [root]:
            try:
                problems[folder] = load_skill(folder).warnings
            except BrokenSkill as error:
                problems[folder] = [error.message]
    return problems


def create_skill(root: Path, name: str, description: str) -> Path:
    if problem := name_problem(name):
        raise InvalidArgument(problem)
    template = (bundled("skills") / "retrieval-skill-creator" / "assets" / "template.md").read_text("utf-8")
    text = template.format(name=name, description=json.dumps(description, ensure_ascii=False))
    path = root / name / "SKILL.md"
    try:
        path.parent.mkdir(parents=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InvalidArgument(f"Cannot create {path.parent}: {error.strerror}.") from None
    return path


def _summary(skill: Skill) -> SkillSummary:
    return SkillSummary(
        name=skill.name,
        description=skill.description,
        source="builtin" if skill.folder.parent == bundled("skills") else "custom",
        role=skill.options.role,
        window_days=skill.options.window_days,
        tools=sorted([*skill.tools, "submit_view"]),
        data_schema=skill.schema.document if skill.schema else None,
        warnings=skill.warnings,
    )
