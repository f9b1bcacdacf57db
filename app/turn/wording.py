"""What a message's words suggest, where the history that came with it cannot settle a question."""

import re
from itertools import takewhile

from app.turn.stored import OPENING_CHARS

_GOING_ON = frozenset(
    """yes yeah yep yup y no nope nah n ok okay k sure fine good great nice cool right correct true false please pls
    thanks thank you thx continue go on ahead keep going more next another one again do it that and then proceed done
    skip same try retry still not working why lol haha hmm tell give show me joke""".split()
)
_GOING_ON_IN_CHINESE = re.compile(
    r"继续|繼續|接着|下一|再来|再來|谢谢|謝謝|可以|没错|然后|还有|[是对對好行嗯不要的了吧啊呢哈个题张条一请说写讲]"
)
_GREETING = re.compile(
    r"(hi|hello|hey|yo|good (morning|afternoon|evening)|test|你好|您好|嗨|在吗|早上好|测试)\W{0,3}( ?there\W?)?"
)
_LEAST_SHARED_FRACTION = 0.4


def may_be_said_twice(text: str) -> bool:
    """Whether people do say this twice in a row, as they do "yes", "continue" or a choice from a list."""
    if not text.strip() or len(text) > OPENING_CHARS:
        return False
    words = re.findall(r"\w+", _GOING_ON_IN_CHINESE.sub(" ", text.lower()))
    return all(word in _GOING_ON or word.isdigit() or (len(word) == 1 and word.isascii()) for word in words)


def is_greeting(text: str) -> bool:
    """Whether the text is only a greeting, with which many of a person's conversations may open."""
    return bool(_GREETING.fullmatch(text[:OPENING_CHARS].strip().lower()))


def are_alike(first: str, second: str) -> bool:
    """Whether two texts begin or end alike, as a message and its edit do. A template's shared label does not count."""
    first, second = first[:OPENING_CHARS].lower(), second[:OPENING_CHARS].lower()
    label_end = max(first[: _shared_opening(first, second)].rfind(separator) for separator in ":：\n") + 1
    first, second = (text[label_end:].strip(" .!?。！？") for text in (first, second))
    shared = _shared_opening(first, second) + _shared_opening(first[::-1], second[::-1])
    return bool(first and second) and shared >= _LEAST_SHARED_FRACTION * min(len(first), len(second))


def _shared_opening(first: str, second: str) -> int:
    """Counts the characters with which both texts begin."""
    return len(list(takewhile(bool, map(str.__eq__, first, second))))
