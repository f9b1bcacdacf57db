"""Work in child processes, which have their own interpreter and a lower priority, and can be stopped.

The function must be one that a child can import by name. It should lie in `app.text`, which keeps a child small.
"""

import asyncio
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from app.errors import Unavailable
from app.offload.threads import in_thread

Result = TypeVar("Result")

_WORTH_A_PROCESS_CHARS = 20_000

# Each of these threads starts one child when it first needs it. A child ends when its input closes with this process.
# A request has one piece of work here at a time, so it always leaves a child for others.
_child_threads = ThreadPoolExecutor(2, "child")
_this_thread = threading.local()


async def in_process(size: int, function: Callable[..., Result], *arguments: object) -> Result:
    """Call `function` in a child process, or in this one if the work is small.

    `size` is about how many characters `function` reads.
    """
    if size < _WORTH_A_PROCESS_CHARS:
        return await in_thread(size, lambda: function(*arguments))
    return await in_process_for(0, function, *arguments)


async def in_process_for(seconds: float, function: Callable[..., Result], *arguments: object) -> Result:
    """Call `function` in a child process, for at most `seconds` of processor time.

    Raises TimeoutError once they are used up. 0 sets no limit.
    """
    loop = asyncio.get_running_loop()
    result: Result = await loop.run_in_executor(_child_threads, _call_child, (seconds, function, arguments))
    return result


def _call_child(call: object) -> Any:
    child: subprocess.Popen[bytes] | None = getattr(_this_thread, "child", None)
    if not child or child.poll() is not None:
        child = _this_thread.child = _start_child()
    assert child.stdin and child.stdout
    try:
        pickle.dump(call, child.stdin)
        child.stdin.flush()
        error, result = pickle.load(child.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        child.kill()
        child.wait()
        raise Unavailable("A helper process ended in the middle of its work. Try again.") from None
    if error:
        raise error
    return result


def _start_child() -> subprocess.Popen[bytes]:
    # -P keeps an `app` package in the working folder from standing in for ours.
    # A process group of its own spares it Ctrl-C.
    command = [sys.executable, "-P", "-m", "app.child"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0)
