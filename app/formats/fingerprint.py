"""A number by which a message is known again when a caller sends its history back."""

import json
from hashlib import blake2b

from app.formats.utterance import Json, Utterance, parsed
from app.text.reasoning import without_reasoning

# Apps move these keys to other parts from one request to the next, so they do not count.
_HINTS = ("cache_control", "providerOptions")


def fingerprint(utterance: Utterance, text: str) -> int:
    """Returns a 64-bit hash of the message's role, text, calls, results and media.

    `text` is its content as stored. Reasoning and white space do not count, since apps drop or change them.
    """
    non_text: list[object] = [[call.id, call.name, parsed(call.arguments)] for call in utterance.calls]
    non_text += [result.call_id for result in utterance.results]
    non_text += [_without_hints(part) for part in (*utterance.media, *utterance.unknown)]
    digest = blake2b(
        f"{utterance.role} {json.dumps(non_text, sort_keys=True) if non_text else []}".encode(), digest_size=8
    )
    speech = without_reasoning(text) if utterance.role == "assistant" else text
    digest.update(speech.encode().translate(None, b" \t\r\n"))
    return int.from_bytes(digest.digest(), signed=True)


def _without_hints(part: Json) -> Json:
    return {key: value for key, value in part.items() if key not in _HINTS}


# The fingerprints of messages that say nothing, such as an empty reply or one that holds only reasoning.
BLANK = frozenset(fingerprint(Utterance(role), "") for role in ("user", "assistant"))
