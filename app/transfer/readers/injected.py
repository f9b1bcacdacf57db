"""What a coding agent's program writes into the user's turns: context, reminders and the output of commands."""

import re

_TAGS = (
    "system-reminder|command-[a-z]+|local-command-[a-z]+|bash-[a-z]+|ide_[a-z_]+|task-notification|[a-z-]+-hook"
    "|teammate-message|environment_context|user_instructions|user_shell_command|user_action|turn_aborted|skill"
    "|subagent_notification|permissions instructions|image"
)
_OPENING = re.compile(rf"<({_TAGS})(?: [^<>]{{0,300}})?>")
_WHOLE = (
    "[Request interrupted",
    "Caveat: The messages below",
    "This session is being continued from",
    "# AGENTS.md instructions",
    "</image>",
    "Warning: apply_patch was requested",
    "Warning: The maximum number of unified exec",
    "Warning: Your account was flagged",
)
_PLACEHOLDER = re.compile(r"\[(?:Image|Pasted text) #\d+[^\[\]]{0,40}\]")
_REQUEST_HEADING = "## My request for Codex:"


def typed_by_user(text: str) -> str:
    """Such blocks stand at the start of a line, so a tag that the user only speaks of is left."""
    if text.lstrip().startswith(_WHOLE):
        return ""
    kept, at = [], 0
    for block in _OPENING.finditer(text):
        if block.start() >= at and text[max(at, block.start() - 40) : block.start()].rpartition("\n")[2].strip() == "":
            kept.append(text[at : block.start()])
            end = text.find(closing := f"</{block[1]}>", block.end())
            if block[1] == "command-args" and end > 0:  # What the user typed after a slash command.
                kept.append(text[block.end() : end])
            at = len(text) if end < 0 else end + len(closing)
    rest = "".join(kept) + text[at:]
    return _PLACEHOLDER.sub("", rest.rpartition(_REQUEST_HEADING)[2]).strip()
