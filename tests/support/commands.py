"""Commands as they are typed, but in this process, which spares each the seconds of a start."""

import asyncio
import json
from unittest.mock import patch

from typer.testing import CliRunner

from app.cli import cli
from app.errors import QuothError


class Commands:
    def __init__(self, database_url, **variables):
        self.variables = {"DATABASE_URL": database_url, "QUOTH_USER": "ada", **variables}

    async def run(self, *arguments, stdin=None):
        """Returns the exit code and all that was printed."""
        # Only the main thread can handle signals, and the tests' own loop is running there.
        with patch("app.cli.running.on_stop_signal"):
            words = [str(argument) for argument in arguments]
            result = await asyncio.to_thread(CliRunner().invoke, cli, words, input=stdin, env=self.variables)
        if isinstance(result.exception, QuothError):
            return 1, result.exception.message
        assert isinstance(result.exception, SystemExit | None), result.exc_info
        return result.exit_code, result.output

    async def __call__(self, *arguments, stdin=None):
        code, output = await self.run(*arguments, stdin=stdin)
        assert code == 0, output
        return output

    async def json(self, *arguments):
        return json.loads(await self(*arguments, "--json"))
