"""The encoding of a text file that names none."""

from charset_normalizer import from_bytes

# Among all that the library knows, a few lines of Chinese often pass for Korean.
_CANDIDATES = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]


def text_encoding(data: bytes) -> str:
    """Raises UnicodeError if it is none of the candidates."""
    # The library is not asked about valid UTF-8, since it takes some text that is rich in symbols for another.
    if b"\0" not in data and data.decode(errors="ignore").encode() == data:
        return "utf-8-sig"
    if not (match := from_bytes(data, cp_isolation=_CANDIDATES, preemptive_behaviour=False).best()):
        raise UnicodeError("it is not UTF-8, UTF-16, GB18030 or Windows-1252")
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding
