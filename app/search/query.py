"""The syntax of lexical queries. Every string parses: what is not an operator in its place is a word.

    sequence = { either }
    either   = both { "OR" both }
    both     = operand { "AND" operand }
    operand  = [ "-" ] ( word | '"' phrase '"' | "(" sequence ")" )

Bare words rank and none is required. Phrases, exclusions and the operands of AND and OR restrict.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from app.text.analysis import UNSPACED_CHARACTER, terms_by_position, tokenize, topic_terms
from app.text.tsvector import any_of, phrase_queries

_PIECE = re.compile(
    r"""
      (?P<minus>(?<![^\s(])-(?=[^\W\d]|["“「(]|\d+(?![\d.,%°])))
    | ["“「＂](?P<phrase>[^"“”「」＂]*)["”」＂]
    | (?P<bracket>[()])
    | (?P<word>[^\s()"“”「」＂]+)
    """,
    re.VERBOSE,
)
_MAX_DEPTH = 16


@dataclass(frozen=True)
class Word:
    text: str
    quoted: bool = False


@dataclass(frozen=True)
class Node:
    kind: str  # "sequence", "and", "or" or "not"
    children: tuple["Node | Word", ...]


@dataclass(frozen=True)
class Rule:
    """A test on a whole message: "and", "or" or "not" over further rules and tsqueries."""

    kind: str
    operands: tuple["Rule | str", ...]


@dataclass(frozen=True)
class LexicalQuery:
    terms: list[str]  # What BM25 scores.
    finder: str  # A tsquery that every hit matches.
    rule: Rule | None = None


def parse_query(text: str, match_all: bool = False) -> LexicalQuery:
    tree = _Parser(text).sequence(0)
    wanted = list(_wanted_words(tree, negated=False))
    terms = topic_terms(" ".join(word.text for word in wanted))
    if not all(isinstance(child, Word) and not child.quoted for child in tree.children) or match_all:
        # An operand ranks even if it is a common word, for it may be the only part that matches.
        terms += [term for word in _operands(tree) for term in topic_terms(word.text)]
        terms = list(dict.fromkeys(terms))
        return LexicalQuery(terms, any_of(terms), _sequence_rule(tree, match_all))
    return LexicalQuery(terms, _any_word(wanted) if UNSPACED_CHARACTER.search(text) else any_of(terms))


class _Piece(NamedTuple):
    kind: str  # The name of a group of `_PIECE`, or "end".
    text: str


_OPEN, _CLOSE, _END = _Piece("bracket", "("), _Piece("bracket", ")"), _Piece("end", "")


class _Parser:
    def __init__(self, text: str) -> None:
        pieces = (_Piece(match.lastgroup or "", match[match.lastgroup or 0]) for match in _PIECE.finditer(text))
        self._pieces = [*pieces, _END, _END]
        self._position = 0

    @property
    def _next(self) -> _Piece:
        return self._pieces[self._position]

    def sequence(self, depth: int) -> Node:
        children: list[Node | Word] = []
        while self._next != _END:
            if self._next == _CLOSE and depth:
                self._position += 1
                break
            child = self._chain("OR", depth)
            # Brackets that no operator touches are only punctuation.
            if isinstance(child, Node) and child.kind == "sequence":
                children += child.children
            elif child:
                children.append(child)
        return Node("sequence", tuple(children))

    def _chain(self, operator: str, depth: int) -> Node | Word | None:
        """Parse operands that are joined by `operator`, which is "OR" or "AND". None if they hold no word."""
        operands = []
        while True:
            operands.append(self._chain("AND", depth) if operator == "OR" else self._operand(depth))
            if self._next != _Piece("word", operator):
                break
            self._position += 1
            if self._next in (_END, _CLOSE):
                break
        distinct = tuple(dict.fromkeys(operand for operand in operands if operand))
        # "tea AND tea" has one distinct operand, and still restricts. In "tea AND ?", the operator joins nothing.
        if len(distinct) > 1 or (len(operands) > 1 and all(operands)):
            return Node(operator.lower(), distinct)
        return distinct[0] if distinct else None

    def _operand(self, depth: int) -> Node | Word | None:
        piece = self._next
        if piece != _END:
            self._position += 1
        if piece.kind == "minus" or (piece == _Piece("word", "NOT") and self._follows_and()):
            operand = self._operand(depth)
            return Node("not", (operand,)) if operand else None
        if piece == _OPEN and depth < _MAX_DEPTH:
            group = self.sequence(depth + 1)
            return group if group.children else None
        return Word(piece.text, quoted=piece.kind == "phrase") if terms_by_position(piece.text) else None

    def _follows_and(self) -> bool:
        """Whether the piece that was just taken came straight after an AND."""
        return self._position >= 2 and self._pieces[self._position - 2] == _Piece("word", "AND")


def _wanted_words(node: Node | Word, negated: bool) -> Iterator[Word]:
    """The words that the query does not exclude. Two exclusions cancel out."""
    if isinstance(node, Node):
        for child in node.children:
            yield from _wanted_words(child, negated != (node.kind == "not"))
    elif not negated:
        yield node


def _operands(sequence: Node) -> Iterator[Word]:
    """The wanted words that stand in a phrase or under an operator."""
    for child in sequence.children:
        if isinstance(child, Node) or child.quoted:
            yield from _wanted_words(child, negated=False)


def _rule(node: Node | Word, match_all: bool) -> Rule:
    if isinstance(node, Word):
        return Rule("and", tuple(phrase_queries(node.text)))
    if node.kind == "sequence":
        return _sequence_rule(node, match_all)
    return Rule(node.kind, tuple(_rule(child, match_all) for child in node.children))


def _sequence_rule(sequence: Node, match_all: bool) -> Rule:
    bare = [child for child in sequence.children if isinstance(child, Word) and not child.quoted]
    required = [child for child in sequence.children if isinstance(child, Node) or child.quoted]
    rules: list[Rule | str] = [_rule(child, match_all) for child in required]
    if match_all:
        topical = [word for word in bare if not all(token.common for token in tokenize(word.text))]
        rules += [_rule(word, match_all) for word in topical or bare]
    elif bare and not any(_operands(sequence)):
        rules.append(_any_word(bare))
    return Rule("and", tuple(dict.fromkeys(rules)))


def _any_word(words: list[Word]) -> str:
    """A tsquery for any of these words.

    Two unspaced characters on their own are one word: 東京 must not find 北京. Longer runs are sentences.
    """
    terms = topic_terms(" ".join(word.text for word in words))
    wanted = set(terms)
    finders = []
    for word in words:
        tokens = list(tokenize(word.text))
        is_pair = len(tokens) == 2 and tokens[0].unspaced and len(tokens[0].terms) == 2
        finders += [tokens[0].terms[1]] if is_pair else [term for token in tokens for term in token.terms]
    return any_of([term for term in dict.fromkeys(finders) if term in wanted])
