"""The encoding of a text file that names none."""

from charset_normalizer import from_bytes

# The choice is limited because, given every encoding, the library often takes a few lines of Chinese for Korean.
_CANDIDATES = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]


def text_encoding(data: bytes) -> str:
    """The name of the codec that decodes `data`. Raises UnicodeError if it is none of the candidates."""
    # The library is not asked about valid UTF-8, since it takes some text that is rich in symbols for another
    # encoding. A zero byte is valid UTF-8, but is a sign of UTF-16 or UTF-32.
    if b"\0" not in data and _is_utf8(data):
        return "utf-8-sig"
    if not (match := from_bytes(data, cp_isolation=_CANDIDATES, preemptive_behaviour=False).best()):
        raise UnicodeError("it is not UTF-8, UTF-16, GB18030 or Windows-1252")
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
