"""Measures the agent's first prompt: its size, and how much of the labelled evidence it shows.

python -m experiments.first_prompts FILE [--every N]

A stand-in for the chat model records each prompt and submits nothing, so this says nothing of answers.
"""

import argparse
import asyncio
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import numpy as np

from experiments.driver import Driver, connect, progress
from experiments.histories import History, load

_SHOWN_ID = re.compile(r"^\[([^]]+)] ", re.MULTILINE)
_EMPTY_VIEW = {"id": "1", "type": "function", "function": {"name": "submit_view", "arguments": '{"claims": []}'}}


class _StandIn(BaseHTTPRequestHandler):
    prompt = ""

    def do_POST(self) -> None:
        _StandIn.prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][1]["content"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"tool_calls": [_EMPTY_VIEW]}}]}).encode())

    def log_message(self, *_: Any) -> None:
        pass


async def run(driver: Driver, histories: list[History], every: int) -> dict[str, list[tuple[float, ...]]]:
    """By category: tokens, messages shown, the share of the evidence among them, and whether that is all."""
    users = await driver.store(histories)
    rows: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    asked = [
        (user, history, question)
        for user, history in zip(users, histories, strict=True)
        for question in history.answerable
    ]
    with progress() as bar:
        for user, history, question in bar.track(asked[::every], description="Asking"):
            body = {"question": question.question, "now": history.now(question), "mode": "agent"}
            result = await driver.call("POST", "/v1/recall", json=body, headers={"X-User-Id": user})
            shown = set(_SHOWN_ID.findall(_StandIn.prompt))
            share = float(np.mean([message_id in shown for message_id in question.evidence]))
            for category in ("all", question.category):
                rows[category].append((result["usage"]["prompt_tokens"], len(shown), share, share == 1))
    return rows


async def measure(path: Path, every: int) -> None:
    with HTTPServer(("127.0.0.1", 0), _StandIn) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model = {"QUOTH_LLM_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1", "QUOTH_LLM_MODEL": "stand-in"}
        async with connect(None, **model) as driver:
            rows = await run(driver, [history for history in load(path) if not history.fit], every)
    print(f"{'':28}{'n':>5}  tokens  messages  evidence  all of it")
    for category, category_rows in sorted(rows.items()):
        print(
            "{:28}{:5}  {:6.0f}  {:8.1f}  {:8.3f}  {:9.3f}".format(
                category, len(category_rows), *np.mean(category_rows, axis=0)
            )
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, help="labelled histories whose ids have at most 16 characters")
    parser.add_argument("--every", type=int, default=1, help="ask only every so many questions")
    options = parser.parse_args()
    asyncio.run(measure(options.file, options.every))


if __name__ == "__main__":
    main()
