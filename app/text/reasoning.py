"""Reasoning and tool use that a model or an app has written into the text of a reply."""

import re

_OPENING = re.compile(r'<(?P<think>think(?:ing)?)>|<details type="(?:reasoning|tool_calls|code_interpreter)"')


def without_reasoning(reply: str) -> str:
    """The reply without its `<think>` blocks and the `<details>` blocks that hold reasoning or tool use.

    A reply may only be speaking of such tags. So the search ends at a block that is never closed, and at a first
    block that is a `<think>` with other text before it.
    """
    kept: list[str] = []
    position = 0
    while opening := _OPENING.search(reply, position):
        before = reply[position : opening.start()]
        if opening["think"] and not kept and before.strip():
            break
        closing = f"</{opening['think'] or 'details'}>"
        end = reply.find(closing, opening.end())
        if end < 0:
            break
        kept.append(before)
        position = end + len(closing)
    return ("".join(kept) + reply[position:]).strip() if kept else reply
