"""Tunes Python for a server that runs for long, and whose requests differ in size a thousandfold."""

import ctypes
import gc
import platform
import sys
import threading
import time

_SWITCH_SECONDS = 0.0001
# These two are the numbers of options in glibc's malloc.h.
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_OWN_MAPPING_BYTES = 512 * 1024
_MAX_HEAPS = 2
_TRIM_SECONDS = 1


def tune_interpreter() -> None:
    """Call it once, when the start is over. It also turns the garbage collector back on."""
    gc.freeze()  # The objects made during the start live for good, so later collections can skip them.
    gc.enable()
    # A request takes the GIL back from a busy thread dozens of times, and waits for this interval every time.
    sys.setswitchinterval(_SWITCH_SECONDS)


def tune_allocator() -> None:
    """Have glibc give freed memory back to the system. Call it once, before the start makes any threads."""
    if platform.libc_ver()[0] != "glibc":
        return
    glibc = ctypes.CDLL(None)
    # Left alone, glibc keeps large blocks for reuse once it has freed one, and one huge request's memory never returns.
    glibc.mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)
    # By default each thread gets a heap of its own, and each heap keeps some megabytes that trimming cannot free.
    glibc.mallopt(_M_ARENA_MAX, _MAX_HEAPS)
    threading.Thread(target=_keep_trimming, args=[glibc], name="trim", daemon=True).start()


def _keep_trimming(glibc: ctypes.CDLL) -> None:
    """Keep giving freed memory back to the system. glibc keeps small blocks between live ones unless it is asked."""
    while True:
        time.sleep(_TRIM_SECONDS)
        glibc.malloc_trim(0)
