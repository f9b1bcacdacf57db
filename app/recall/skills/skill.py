"""One skill folder: reading it, and what it asks of a recall."""

import json
import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from app.decoding import text_encoding
from app.errors import InvalidArgument, invalid_fields
from app.log.fields import Role
from app.log.visibility import Filter, TimeRange
from app.text.clean import clean_text
from app.text.json_schema import JsonSchema

SEARCH_TOOLS = ("search", "lexical_search", "semantic_search", "messages_list", "neighbors", "read_message")
OPTIONAL_TOOLS = (*SEARCH_TOOLS, "load_skill", "read_skill_file")

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_PLAIN_VALUE = re.compile(r"^(description|compatibility):[ \t]+([^\s\"'|>].*: .*)$", re.MULTILINE)
_STANDARD_KEYS = frozenset(["name", "description", "license", "compatibility", "metadata", "allowed-tools"])
_MAX_FILE_BYTES = 256 * 1024
_MAX_LISTED_FILES = 30


class BrokenSkill(InvalidArgument):
    """A skill, or a file of one, cannot be used."""


class Options(BaseModel):
    """The `quoth-` keys of a skill's `metadata`."""

    model_config = ConfigDict(alias_generator=lambda name: "quoth-" + name.replace("_", "-"), extra="forbid")

    role: Role | None = None
    window_days: int | None = Field(None, ge=1, le=36_500)
    answer: Literal["required", "optional"] = "optional"
    data_schema: str | None = None
    passages: int | None = Field(None, ge=1, le=50)
    profile: bool = False


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path
    options: Options
    tools: frozenset[str]
    schema: JsonSchema | None
    files: list[str]
    warnings: list[str]

    def defaults(self, given: Filter | None, now: datetime) -> Filter:
        """Returns what the skill adds to a caller's filter. A role or time range that the caller gave is left alone."""
        role = None if given and given.role else self.options.role
        if not self.options.window_days or (given and given.time_range):
            return Filter(role=role)
        try:
            return Filter(role=role, time_range=TimeRange(since=now - timedelta(days=self.options.window_days)))
        except (OverflowError, ValidationError):  # The window reaches back past year 1.
            return Filter(role=role)


def read_file(folder: Path, relative: str) -> str:
    """A text file inside `folder`. Links and `..` cannot lead out of it, and hidden files stay hidden."""
    try:
        path = (folder / relative).resolve()
        inside = path.relative_to(folder.resolve())
        if any(part.startswith(".") for part in inside.parts) or not path.is_file():
            raise FileNotFoundError
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise BrokenSkill(f"{relative[:100]} is over {_MAX_FILE_BYTES // 1024} KiB")
        return clean_text(path.read_text(text_encoding(path.read_bytes())))
    except UnicodeError:
        raise BrokenSkill(f"{relative[:100]} is not text") from None
    except (OSError, ValueError, RuntimeError):
        raise BrokenSkill(f"{relative[:100]} is not a readable file inside the skill's folder") from None


def skill_file(folder: Path) -> Path | None:
    return next((folder / name for name in ("SKILL.md", "skill.md") if (folder / name).exists()), None)


def load_skill(folder: Path) -> Skill:
    """Raises BrokenSkill if it cannot be used. Lesser faults become its `warnings`."""
    if not (path := skill_file(folder)):
        raise BrokenSkill("there is no SKILL.md")
    fields, body, warnings = _split_front_matter(read_file(folder, path.name))
    if not isinstance(description := fields.get("description"), str) or not description.strip():
        raise BrokenSkill("the front matter has no description")
    name = str(fields.get("name") or folder.name).strip()
    options = _options(fields.get("metadata") or {})
    tools, unknown_tools = _tools(fields.get("allowed-tools"))
    if unknown_tools:
        warnings.append(f"allowed-tools names tools that recall does not have: {', '.join(unknown_tools)}")
    return Skill(
        name=name,
        description=" ".join(description.split())[:1024],
        body=body.strip(),
        folder=folder,
        options=options,
        tools=tools,
        schema=_schema(folder, options.data_schema) if options.data_schema else None,
        files=_other_files(folder, path),
        warnings=warnings + _departures_from_standard(fields, folder),
    )


def name_problem(name: str) -> str | None:
    parts = name.split("-")
    if len(name) > 64 or name != name.lower() or not all(part.isalnum() for part in parts):
        return "the name must be 1 to 64 lower-case letters, digits and single inner hyphens"
    return None


def _split_front_matter(text: str) -> tuple[dict[str, Any], str, list[str]]:
    """Returns the front matter's fields, the body, and any warnings."""
    if not (match := _FRONT_MATTER.match(text)):
        raise BrokenSkill("SKILL.md must begin with front matter between two lines of ---")
    # "description: Use when: ..." is not YAML, but it is what people write.
    mended = _PLAIN_VALUE.sub(lambda line: f"{line[1]}: >-\n  {line[2]}", match[1])
    try:
        fields = yaml.load(mended, yaml.BaseLoader)  # Every value stays a string, and no tag runs code.
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BrokenSkill("the front matter is not YAML" + (f" (near line {mark.line + 2})" if mark else "")) from None
    if not isinstance(fields, dict):
        raise BrokenSkill("the front matter must hold `key: value` lines")
    return fields, match[2], ["a value that holds ': ' needs quotes"] if mended != match[1] else []


def _options(metadata: object) -> Options:
    if not isinstance(metadata, dict):
        raise BrokenSkill("metadata must hold `key: value` lines")
    try:
        return Options.model_validate({key: value for key, value in metadata.items() if key.startswith("quoth-")})
    except ValidationError as error:
        raise BrokenSkill(f"metadata.{invalid_fields(error.errors()).message}") from None


def _tools(allowed: object) -> tuple[frozenset[str], list[str]]:
    """Returns the tools that `allowed-tools` leaves to the model, and the names in it that recall does not know."""
    names = re.findall(r"[^\s,]+", " ".join(map(str, allowed)) if isinstance(allowed, list) else str(allowed or ""))
    unknown = [name for name in names if name not in (*OPTIONAL_TOOLS, "submit_view")]
    if "neighbors" in names:  # It reads a message at length too.
        names.append("read_message")
    # A list that was written for another agent says nothing about our tools.
    return frozenset(OPTIONAL_TOOLS if unknown == names else set(names) & set(OPTIONAL_TOOLS)), unknown


def _schema(folder: Path, relative: str) -> JsonSchema:
    try:
        return JsonSchema(json.loads(read_file(folder, relative)))
    except ValueError as error:
        raise BrokenSkill(f"{relative}: {error}") from None


def _other_files(folder: Path, main: Path) -> list[str]:
    files = (path.relative_to(folder) for pattern in ("*", "*/*") for path in folder.glob(pattern) if path.is_file())
    names = (path.as_posix() for path in files if not any(part.startswith(".") for part in path.parts))
    return sorted(name for name in names if name != main.name)[:_MAX_LISTED_FILES]


def _departures_from_standard(fields: dict[str, Any], folder: Path) -> list[str]:
    name = str(fields.get("name", ""))
    problems = [f"unknown key '{key}': put it under metadata" for key in fields if key not in _STANDARD_KEYS]
    if problem := name_problem(name):
        problems.append(problem)
    elif unicodedata.normalize("NFKC", name) != unicodedata.normalize("NFKC", folder.name):
        problems.append(f"the name '{name}' differs from the folder's")
    limits = {"description": 1024, "compatibility": 500}
    return problems + [
        f"{key} is over {most} characters" for key, most in limits.items() if len(fields.get(key, "")) > most
    ]
