"""The TypeScript client: its own checks and tests, the story, and its package as a user installs it."""

import asyncio
import json
import os
import shutil
import subprocess

import pytest
from filelock import FileLock

from app.main import app
from scripts.generate_ts_client import PACKAGE, files
from tests.support import story
from tests.support.docs import examples
from tests.support.story import StoryModel, check_story


def run(*command, cwd=PACKAGE, **variables):
    result = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="session")
def packed(tmp_path_factory, testrun_uid):
    """The package's file, once it has passed its linter and its type check. The test processes share one build."""
    if not shutil.which("npm"):
        assert os.environ.get("TEST_TOOLS") != "required"
        pytest.skip("install Node 20 or later to test the TypeScript client")
    folder = tmp_path_factory.getbasetemp().parent / f"npm-{testrun_uid}"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not any(folder.glob("*.tgz")):
            run("npm", "install")
            run("npm", "run", "check")
            run("npm", "pack", "--pack-destination", folder)
    return next(folder.glob("*.tgz"))


def test_the_generated_files_are_up_to_date(packed):
    for name, source in files(app.openapi()).items():
        assert (PACKAGE / "src" / name).read_text() == source, "run scripts/generate_ts_client.py"


async def test_its_own_tests(packed, quoth):
    printed = await asyncio.to_thread(run, "node", "--test", "build/client.test.js", QUOTH_URL=str(quoth.http.base_url))
    assert "pass 6" in printed


@pytest.mark.parametrize("stream", [False, True])
async def test_the_ai_sdk(packed, quoth, user, stream):
    with StoryModel() as model:
        given = {
            "user": user.id,
            "model": model.url,
            "stream": stream,
            "system": story.SYSTEM,
            "fact": story.FACT,
            "toolQuestion": story.TOOL_QUESTION,
            "weather": story.WEATHER,
            "regenerated": story.REGENERATED,
            "laterQuestion": story.LATER_QUESTION,
        }
        await asyncio.to_thread(run, "node", "build/story.js", json.dumps(given), QUOTH_URL=str(quoth.http.base_url))
        await check_story(user, model)


async def test_the_examples_run_on_the_installed_package(packed, start, tmp_path):
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--no-audit", packed, cwd=tmp_path)
    assert [folder.name for folder in (tmp_path / "node_modules").glob("[!.]*")] == ["quoth-client"]
    for name in ("ai", "@ai-sdk"):
        (tmp_path / "node_modules" / name).symlink_to(PACKAGE / "node_modules" / name)
    async with start(embedding_model="none") as quoth:
        with StoryModel() as model:
            printed = ""
            for code in (*examples("docs/typescript.md", "js"), *examples("docs/integrations.md", "js")):
                (tmp_path / "example.js").write_text(code.replace("http://127.0.0.1:11434/v1", model.url))
                variables = {"QUOTH_URL": str(quoth.http.base_url)}
                printed += await asyncio.to_thread(run, "node", "example.js", cwd=tmp_path, **variables)
    assert "“I am allergic to peanuts.”" in printed and printed.endswith("Reply 1\n")
