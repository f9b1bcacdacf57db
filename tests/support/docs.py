"""The examples in the docs, so that tests can run them as they are printed."""

import asyncio
import os
import re
import shlex
import subprocess
import sys

from tests.support.processes import BIN, ROOT


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


async def run_commands(quoth, page):
    """The `quoth` commands of a page's first example. Returns what they printed."""
    lines = [line for line in examples(page, "sh")[0].splitlines() if line.startswith("quoth ")]
    return "".join([await quoth(*shlex.split(line, comments=True)[1:]) for line in lines])


async def run_example(code, language, quoth, cwd, **variables):
    """Returns what it printed."""
    code = code.replace("http://127.0.0.1:8001", str(quoth.http.base_url).rstrip("/"))
    strict_curl = 'curl() { command curl --silent --fail-with-body "$@"; }\n'
    command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", strict_curl + code]
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1", **variables}
    result = await asyncio.to_thread(
        subprocess.run, command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
