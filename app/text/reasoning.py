"""Reasoning and tool use that a model or an app has written into the text of a reply."""

import re

_OPENING = re.compile(r'<think(?:ing)?>|<details type="(?:reasoning|tool_calls|code_interpreter)"')


def without_reasoning(reply: str) -> str:
    """A block that is never closed is left, since the reply may only be speaking of such tags."""
    kept, at = [], 0
    while (block := _OPENING.search(reply, at)) and (
        at or block[0].startswith("<d") or not reply[: block.start()].strip()
    ):
        closing = "</details>" if block[0].startswith("<d") else f"</{block[0][1:]}"
        if (end := reply.find(closing, block.end())) < 0:
            break
        kept.append(reply[at : block.start()])
        at = end + len(closing)
    return ("".join(kept) + reply[at:]).strip() if at else reply
