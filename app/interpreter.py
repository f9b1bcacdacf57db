"""Tunes Python for a server that runs for long, and whose requests differ in size a thousandfold."""

import ctypes
import gc
import platform
import sys
import threading
import time

_SWITCH_SECONDS = 0.0001
_M_MMAP_THRESHOLD = -3  # From glibc's malloc.h.
_OWN_MAPPING_BYTES = 512 * 1024
_TRIM_SECONDS = 1


def tune_interpreter() -> None:
    gc.freeze()  # What a start has made stays for good, and no collection need walk it again.
    gc.enable()
    # A request takes the interpreter back from a busy thread dozens of times, and waits this long for each.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # Left alone, glibc keeps large blocks for reuse once it has freed one, and one huge request's memory never returns.
    if platform.libc_ver()[0] == "glibc":
        glibc = ctypes.CDLL(None)
        glibc.mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)
        threading.Thread(target=_keep_trimming, args=[glibc], name="trim", daemon=True).start()


def _keep_trimming(glibc: ctypes.CDLL) -> None:
    """Smaller blocks that were freed lie between live ones, where glibc returns them only when it is asked."""
    while True:
        time.sleep(_TRIM_SECONDS)
        glibc.malloc_trim(0)
