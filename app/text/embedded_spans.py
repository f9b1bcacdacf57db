"""Which spans of a text get a vector, from the plain model and from the tuned one."""

from itertools import islice

from app.text.chunking import Span, both_ends, chunks, sentences
from app.text.tokens import count_tokens

_SENTENCE_TOKENS = 64
_SHORTEST_TOKENS = 6  # "Thanks!" says nothing alone, so it joins the sentence after it.
_WHOLE_TOKENS = 80
_MOST_SENTENCES = 32
_OPENING_TOKENS = 48


def spans_to_embed(text: str, chunk_tokens: int, most: int) -> tuple[list[Span], bool]:
    """The plain model's chunks, and whether some were left out. A long text keeps both its ends."""
    spans = list(chunks(text, chunk_tokens))
    return both_ends(spans, most), len(spans) > most


def spans_to_read(text: str, role: str) -> list[Span]:
    """The spans that the tuned model reads.

    A user's message is read by sentence, because facts come in passing, and one vector for all of it would hide them.
    Of other messages only the opening is read, which tells an answer from "I don't know".
    """
    if role != "user":
        return list(islice(chunks(text, _OPENING_TOKENS), 1))
    return sentence_spans(text)


def sentence_spans(text: str) -> list[Span]:
    """The spans of a text's sentences, and of all of it if it is short: one sentence may need another to make sense."""
    spans: list[Span] = []
    for sentence in sentences(text, _SENTENCE_TOKENS):
        if spans and count_tokens(spans[-1].of(text)) < _SHORTEST_TOKENS:
            spans[-1] = Span(spans[-1].start, sentence.end)
        else:
            spans.append(sentence)
    if 1 < len(spans) <= _MOST_SENTENCES and count_tokens(text) <= _WHOLE_TOKENS:
        return [*spans, Span(spans[0].start, spans[-1].end)]
    return both_ends(spans, _MOST_SENTENCES)
