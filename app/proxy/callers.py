"""Who a chat app's request is for, and whether it is part of a conversation at all."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast, get_args
from urllib.parse import unquote

from app.access.authorised import AuthorisedId
from app.access.grant import Grant
from app.errors import InvalidArgument
from app.formats.utterance import Json, result_text
from app.log.fields import check_id_length, checked_id
from app.settings import Settings
from app.turn.schemas import Sends

_APP_USER_HEADERS = ("x-openwebui-user-id", "x-librechat-user-id")
_APP_CHAT_HEADERS = ("x-openwebui-chat-id", "x-librechat-conversation-id")
_TASK_HEADERS = ("x-quoth-task", "x-openwebui-task")
# What an app sends when it has no id yet, or when it has not filled in its own template.
_NO_CHAT = frozenset(["new", "null", "undefined", "none", "local"])
_PLACEHOLDER = re.compile(r"\{\{|\$\{")
# How the default prompts begin with which LibreChat, Cherry Studio and LobeChat ask for a title.
_TITLE_PROMPTS = (
    "Provide a concise, 5-word-or-less title",
    "Write a concise title for this conversation",
    "Analyze this conversation and provide:\n1. The detected language",
    "Summarize the conversation into a title",
    "You are a professional conversation summarizer",
    "总结给出的会话，将其总结为",
)
# Open WebUI begins its side requests with this heading, and they hold one of these phrases. It gives a real turn the
# same heading when documents are attached, but that turn holds <context>.
_TASK_HEADING = "### Task:"
_TASK_PHRASES = ("<chat_history>", "You are an autocompletion system")


@dataclass(frozen=True)
class Chat:
    user_id: AuthorisedId
    conversation_id: str | None
    sends: Sends


def find_chat(headers: Mapping[str, str], body: Json, grant: Grant, settings: Settings) -> Chat:
    """The user and the conversation that a request is for, and how much of the history the app sends."""
    user_id = _find_user(headers, body, grant, settings)
    conversation = _header(headers, "x-conversation-id", *_APP_CHAT_HEADERS)
    if not conversation or conversation.lower() in _NO_CHAT or _PLACEHOLDER.search(conversation):
        return Chat(user_id, None, _sends(headers, "auto"))
    check_id_length(conversation, "X-Conversation-Id", settings)
    sends = _sends(headers, "whole_history" if _header(headers, *_APP_CHAT_HEADERS) else "auto")
    return Chat(user_id, checked_id(conversation, "X-Conversation-Id"), sends)


def _find_user(headers: Mapping[str, str], body: Json, grant: Grant, settings: Settings) -> AuthorisedId:
    user = (
        _header(headers, "x-user-id", *_APP_USER_HEADERS)
        or grant.user_id
        or body.get("user")
        or settings.proxy_default_user
    )
    if not user:
        raise InvalidArgument(
            "Quoth cannot tell whose memory this is. Send the header X-User-Id, use a key that is bound to a user, "
            "or set QUOTH_PROXY_DEFAULT_USER. In Open WebUI, set ENABLE_FORWARD_USER_INFO_HEADERS=true."
        )
    # A placeholder is refused because all of the app's users would share the one memory under it.
    if type(user) not in (str, int) or _PLACEHOLDER.search(str(user)):
        raise InvalidArgument("The user is not an id, or is a placeholder that the app has not filled in.")
    check_id_length(str(user), "user_id", settings)
    return grant.authorise(checked_id(str(user), "user_id"))


def _sends(headers: Mapping[str, str], default: Sends) -> Sends:
    sends = _header(headers, "x-quoth-sends") or default
    if sends not in get_args(Sends):
        raise InvalidArgument(f"X-Quoth-Sends: must be one of {', '.join(get_args(Sends))}")
    return cast(Sends, sends)


def is_side_request(headers: Mapping[str, str], messages: list[Json]) -> bool:
    """Whether the app wants a title, tags or suggestions for itself, which no person said."""
    if (task := _header(headers, *_TASK_HEADERS)) and not _PLACEHOLDER.search(task):
        return True
    if any(message.get("role") == "assistant" for message in messages):
        return False
    return any(_is_side_prompt(result_text(message.get("content")).lstrip()) for message in messages[:2])


def _is_side_prompt(text: str) -> bool:
    if text.startswith(_TASK_HEADING):
        before_history, _, _ = text.partition("<chat_history>")
        return "<context>" not in before_history and any(phrase in text for phrase in _TASK_PHRASES)
    return text.startswith(_TITLE_PROMPTS)


def _header(headers: Mapping[str, str], *names: str) -> str | None:
    """The first of these headers that has a value, as percent-encoded UTF-8. The server has read it as Latin-1."""
    for name in names:
        if value := headers.get(name, "").strip():
            try:
                return unquote(value.encode("latin-1").decode(), errors="strict")
            except UnicodeDecodeError:
                raise InvalidArgument(f"{name}: is not UTF-8") from None
    return None
