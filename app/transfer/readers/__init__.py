"""The formats that can be imported, with one module for each.

To add one, write a module that defines `FORMAT`, an `ImportFormat` (see `source.py`), whose `read` yields the records
of `records.py`. Put it in `FORMATS` before the generic formats, and give its name a label in the inspector's
`labels.js`. `open_webui.py` is a short example for JSON, and `copilot.py` for CSV.

`columns`, `conversations`, `injected`, `markup`, `tables` and `unread` are no formats, but code that readers share.
"""

from app.transfer.readers import (
    chatgpt,
    claude,
    claude_code,
    codex,
    copilot,
    deepseek,
    gemini,
    generic_csv,
    generic_json,
    librechat,
    mem0,
    messenger,
    open_webui,
    quoth_export,
    sharegpt,
    slack,
    telegram,
    wechat,
    whatsapp,
)
from app.transfer.records import UnknownFormat
from app.transfer.source import ImportFormat, ImportSource

GENERIC = (generic_json.FORMAT, generic_csv.FORMAT)
# The first that recognises a file reads it. Those that go by a file's opening text come before those that parse it.
FORMATS = (
    quoth_export.FORMAT,
    whatsapp.FORMAT,
    telegram.FORMAT,
    slack.FORMAT,
    deepseek.FORMAT,
    chatgpt.FORMAT,
    claude.FORMAT,
    claude_code.FORMAT,
    codex.FORMAT,
    gemini.FORMAT,
    open_webui.FORMAT,
    librechat.FORMAT,
    sharegpt.FORMAT,
    mem0.FORMAT,
    messenger.FORMAT,
    wechat.FORMAT,
    copilot.FORMAT,
    *GENERIC,
)


def format_of(source: ImportSource) -> ImportFormat:
    """Returns the file's format, or raises UnknownFormat. CSV comes last, and takes any file that no other does."""
    if not source.opening:
        raise UnknownFormat("is empty")
    return next(format for format in FORMATS if format.recognises(source))
