"""Text to search terms. Messages and queries pass through the same code, so they always agree.

Case, width, accents and traditional Chinese characters are folded, and English is stemmed. Scripts without
spaces give one token a character, which also carries the pair that the character begins. Identifiers give their parts.
"""

import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import opencc
import regex
import Stemmer

from app.text import stopwords
from app.text.irregular import BASE_FORMS

# Stored with every row of terms. Raise it when the same text would give different terms, and
# add a migration that requests the job which rebuilds them, as 0005 does.
VERSION = 2

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ーｰ"
_MARK = r"[\p{M}ﾞﾟ]"
_LETTER = rf"[\p{{L}}--[{UNSPACED}ﾞﾟ]]"
_PART = rf"{_LETTER}[{_LETTER}\p{{M}}\u00ad]*"
# The signs that make C++, C# and O+ names of their own. In "a+b" and "page#top" they only join two words.
_SIGNS = rf"(?:[+＋]{{2}}|[+＋#＃](?![0-9]))(?!{_LETTER}|[+＋#＃])"
_WORD = rf"{_PART}(?:['’]{_PART})*(?:{_SIGNS})?"
_CHARACTER = rf"[[{UNSPACED}]&&[\p{{L}}\p{{N}}]]{_MARK}*"
_TOKEN = regex.compile(rf"(?P<word>{_WORD}|\p{{Nd}}+|\p{{Emoji_Presentation}})|(?P<character>{_CHARACTER})", regex.V1)
_WORD_PARTS = regex.compile(r"['’]|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})", regex.V1)
# Only the accents of alphabets: in Japanese, Thai or Hindi a mark makes another word.
_IGNORED = regex.compile(r"[\u0300-\u036f\u00ad\ufe00-\ufe0f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
_MAX_TERM_CHARS = 64
# Scoring takes time in step with the terms times the matches. 16,000 characters of English have about this many.
MOST_TOPIC_TERMS = 1000
_LONGEST_CACHED_RUN = 20
UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
_UNSPACED_RUN = regex.compile(f"[{UNSPACED}]+")
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"\p{Hiragana}|\p{Katakana}")
_LATIN_WORD = regex.compile(r"\p{Latin}+")

_to_simplified = opencc.OpenCC("t2s")
_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()  # A Snowball stemmer keeps the word it works on in itself.


class Token(NamedTuple):
    """One position in a text. `terms[0]` is the token itself; the others also find it."""

    start: int
    end: int
    terms: tuple[str, ...]
    unspaced: bool  # It is one character of a script without spaces. `terms[1]`, if any, is the pair that it begins.
    common: bool  # It is a stopword.


def tokenize(text: str) -> Iterator[Token]:
    pending: Token | None = None  # A character waits for the next one, which may complete its pair.
    for match in _TOKEN.finditer(text):
        start, end = match.span()
        if match.lastgroup == "word":
            if pending:
                yield pending
                pending = None
            terms, common = _word_terms(match[0][: 4 * _MAX_TERM_CHARS])
            yield Token(start, end, terms, False, common)
            continue
        character = _fold_character(match[0][:8])
        if pending and pending.end == start:
            first = pending.terms[0]
            yield Token(pending.start, pending.end, (first, first + character), True, pending.common)
        elif pending:
            yield pending
        pending = Token(start, end, (character,), True, character in stopwords.CHARACTERS)
    if pending:
        yield pending


def terms_by_position(text: str) -> list[tuple[str, ...]]:
    """Each token's terms, several times faster than `tokenize`: no token spans white space, and most words recur."""
    runs = text.split()
    if max(map(len, runs), default=0) <= _LONGEST_CACHED_RUN:
        return list(chain.from_iterable(map(_cached_run_terms, runs)))
    positions: list[tuple[str, ...]] = []
    for run in runs:
        positions += _cached_run_terms(run) if len(run) <= _LONGEST_CACHED_RUN else _run_terms(run)
    return positions


def last_token_end(text: str) -> int:
    """Where the text's last token ends, or 0 if it has none."""
    return max((match.end() for match in _TOKEN.finditer(text)), default=0)


def _run_terms(run: str) -> tuple[tuple[str, ...], ...]:
    return tuple([token.terms for token in tokenize(run)])


_cached_run_terms = lru_cache(maxsize=32_768)(_run_terms)


def topic_terms(text: str) -> list[str]:
    """The distinct terms that rank a query: all but the common ones, unless there is nothing else."""
    tokens = list(tokenize(text))
    terms = list(_uncommon_terms(tokens)) or [term for token in tokens for term in token.terms]
    return list(dict.fromkeys(terms))[:MOST_TOPIC_TERMS]


def key_terms(text: str) -> list[str]:
    """Topic terms for comparing two texts. A single character of Chinese is too common to say much."""
    terms = topic_terms(text)
    return [term for term in terms if len(term) > 1 or not UNSPACED_CHARACTER.match(term)] or terms


def _uncommon_terms(tokens: list[Token]) -> Iterator[str]:
    in_common_pair = False
    for token in tokens:
        pair = token.terms[1] if token.unspaced and len(token.terms) > 1 else ""
        begins_common_pair = pair in stopwords.PAIRS
        if not (token.common or begins_common_pair or in_common_pair):
            yield from token.terms
        elif pair and not begins_common_pair and not stopwords.CHARACTERS.issuperset(pair):
            yield pair  # 有 and 过 are common, but 有趣 and 过敏 are words.
        in_common_pair = begins_common_pair


def _fold(text: str) -> str:
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


@lru_cache(maxsize=16_384)
def _fold_character(character: str) -> str:
    return str(_to_simplified.convert(_fold(character) or character))


@lru_cache(maxsize=65_536)
def _word_terms(word: str) -> tuple[tuple[str, ...], bool]:
    """The stems that find a word, with its own first, and whether it is a stopword."""
    whole = _fold(word) or word
    common = whole in stopwords.ENGLISH
    parts = [] if common else [_fold(part) for part in _WORD_PARTS.split(word)]
    forms = [whole, *(part for part in parts if len(part) > 2)]
    if len(bare := whole.rstrip("+#")) > 1:  # Notepad++ is a notepad, but C++ is no vitamin.
        forms.append(bare)
    if whole in BASE_FORMS:
        forms.append(BASE_FORMS[whole])
    if whole.endswith("n't"):
        forms.append(whole.replace("'", ""))
    with _stemmer_lock:
        stems = [_stemmer.stemWord(form[:_MAX_TERM_CHARS]) or form for form in forms]
    return tuple(dict.fromkeys(stems)), common


def count_unspaced(text: str) -> int:
    """How many characters are of scripts without spaces. Each gives two terms, where an English word gives one."""
    if text.isascii():
        return 0
    return sum(run.end() - run.start() for run in _UNSPACED_RUN.finditer(text, concurrent=True))


def is_chinese(text: str) -> bool:
    """Whether a text is mainly Chinese. One name in Han characters does not make it so, nor does Japanese."""
    return not _KANA.search(text) and len(_HAN.findall(text)) > len(_LATIN_WORD.findall(text))
