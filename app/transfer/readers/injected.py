"""What a coding agent's program writes into the user's turns: context, reminders and the output of commands."""

import re

_TAGS = (
    "system-reminder|command-[a-z]+|local-command-[a-z]+|bash-[a-z]+|ide_[a-z_]+|task-notification|[a-z-]+-hook"
    "|teammate-message|environment_context|user_instructions|user_shell_command|user_action|turn_aborted|skill"
    "|subagent_notification|permissions instructions|image"
)
_OPENING = re.compile(rf"<({_TAGS})(?: [^<>]{{0,300}})?>")
_PROGRAM_MESSAGE_STARTS = (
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
    """Returns the text without what the program added to it.

    The program's blocks begin at the start of a line, so a tag that the user only speaks of is kept.
    """
    if text.lstrip().startswith(_PROGRAM_MESSAGE_STARTS):
        return ""
    kept, offset = [], 0
    for tag in _OPENING.finditer(text):
        if tag.start() < offset:  # It is inside a block that was already left out.
            continue
        before_on_line = text[max(offset, tag.start() - 40) : tag.start()].rpartition("\n")[2]
        if before_on_line.strip():
            continue
        kept.append(text[offset : tag.start()])
        closing = f"</{tag[1]}>"
        end = text.find(closing, tag.end())
        if tag[1] == "command-args" and end > 0:  # What the user typed after a slash command.
            kept.append(text[tag.end() : end])
        offset = len(text) if end < 0 else end + len(closing)
    rest = "".join(kept) + text[offset:]
    return _PLACEHOLDER.sub("", rest.rpartition(_REQUEST_HEADING)[2]).strip()
