"""`quoth skills`. None of these needs a database or a model."""

import json
from pathlib import Path
from typing import Annotated

import typer

from app.cli.common import AsJson

commands = typer.Typer(no_args_is_help=True, help="List, check and create recall skills.")


@commands.command("list")
def list_skills(as_json: AsJson = False) -> None:
    """Show the built-in skills and those in QUOTH_SKILLS_DIR."""
    from app.errors import load_settings
    from app.recall.skills.library import SkillLibrary

    listing = SkillLibrary(load_settings().skills_dir).catalogue().listing()
    if as_json:
        print(listing.model_dump_json(indent=2))
        return
    for skill in listing.items:
        print(f"{skill.name} ({skill.source})\n    {skill.description}")


@commands.command()
def validate(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Skills, or folders of skills.", show_default="all that Quoth loads")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check skills against the Agent Skills standard and Quoth's options. Exits with 1 on any problem."""
    from app.errors import load_settings
    from app.recall.skills.library import validate_skills
    from app.settings import bundled

    problems_by_path = validate_skills(
        paths or [folder for folder in (bundled("skills"), load_settings().skills_dir) if folder]
    )
    if as_json:
        report = [{"path": str(path), "problems": problems} for path, problems in problems_by_path.items()]
        print(json.dumps(report, indent=2))
    else:
        for path, problems in problems_by_path.items():
            print("\n".join(f"{path}: {problem}" for problem in problems or ["ok"]))
    raise typer.Exit(1 if any(problems_by_path.values()) else 0)


@commands.command()
def new(
    name: Annotated[str, typer.Argument(help="Lower-case letters, digits and hyphens.")],
    folder: Annotated[
        Path | None, typer.Option("--dir", help="Where to create it.", show_default="QUOTH_SKILLS_DIR, or here")
    ] = None,
    description: Annotated[
        str, typer.Option(help="What it recalls, and when to use it.")
    ] = "Say what this skill recalls, and for which questions it should be used.",
) -> None:
    """Create a skill from the template."""
    from app.errors import load_settings
    from app.recall.skills.library import create_skill

    loaded_from = load_settings().skills_dir
    root = (folder or loaded_from or Path()).resolve()
    print(f"Created {create_skill(root, name, description)}")
    if root != loaded_from:
        print(f"To have Quoth load it, set QUOTH_SKILLS_DIR={root}")
