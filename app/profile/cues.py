"""Wordings that show a first-person sentence not to be about its writer. The classifier learns what each is worth."""

import re
from functools import partial

import numpy as np

from app.models.embedder import Vector
from app.text.chunking import Span
from app.text.traits import FIRST_PERSON, QUESTION_MARK

# Only this much of each end of a message is searched.
END_CHARS = 400

_compile = partial(re.compile, flags=re.IGNORECASE)
_ROLE_PLAY = _compile(
    r"\b(?:pretend|role.?play\w*|act (?:as|like)|in character|let'?s (?:play|improv\w*)|text adventure|persona|npc"
    r"|you(?: are|'re|'ll be| will be| play| be) (?:an?|my|the)|i(?:'ll| will) (?:be|play) (?:an?|the|your)"
    r"|my character|(?:mock|practi[cs]e) interview|dungeon master)\b"
    r"|扮演|假装|假裝|角色|人设|设定|剧本|模拟|跑团|对戏|演一|\brp\b|换个身份|你来?[演当]|你(?:现在)?是(?:一|个|我的)|我来?演|文字冒险"
)
_SUPPOSITION = _compile(
    r"\b(?:suppos(?:e|ing)|imagine|hypothetical\w*|let'?s say|say (?:that )?i|assum(?:e|ing)|what if|if i|i wish"
    r"|for (?:the sake of )?(?:example|argument))\b|假设|假設|假如|如果我|要是我|倘若|比如说?我|打个比方|万一"
)
_WORK_ON_TEXT = _compile(
    r"\b(?:translat\w+|re-?writ\w+|re-?word\w*|rephrase|paraphrase|proofread|summari[sz]e|classify|sentiment|grammar"
    r"|how (?:do (?:you|i)|to) say|(?:this|the following|these) (?:text|e-?mail|review|post|sentences?|letter|message"
    r"|paragraph|bio|essay|comment)|wrote|writes|another one|next one)\b"
    r"|翻译|翻譯|译成|润色|潤飾|改写|改通顺|校对|病句|总结|概括|分类|提取|[咋么]说|这[段句条篇封]|原文|再来一|还有一[条段]|下一[条段句]"
)
_PUZZLE = _compile(
    r"\b(?:riddle|puzzle|solve|how (?:many|old|long|far|much)|find (?:the|my)|twice as|times as|probability|average)\b"
    r"|几[个岁分小天]|多少|求|倍|概率|这道|谜"
)
_STORY = _compile(
    r"\b(?:story|poem|novel|monologue|diary|first.person|narrator|fiction\w*)\b"
    r"|故事|小说|作文|独白|日记|第一人称|口吻"
)
_SAID_TO_LAST = _compile(
    r"\b(?:always|never|from now on|going forward|in (?:the )?future|whenever|every time|any time|remember|for context"
    r"|about me|fyi|btw|by the way|actually|these days|any ?more)\b"
    r"|以后|以後|今后|从来|從來|一律|凡是|每次|记住|記住|其实|更正|对了"
)
CHANGE = _compile(
    r"\b(?:(?:moved|changed|switched|pushed|upped|lowered) (?:\w+ )?(?:back )?to|postponed|rescheduled|cancell?ed"
    r"|called off|no longer|any ?more|(?:go|switch) back to)\b"
    r"|改[到成为期]|推迟|提前到|取消了|换成|搬到|不再|戒了|辞职了"
)
_NUMBER = re.compile(r"\d+")
_INTRODUCED_SPEECH = _compile(r'[:："“「][^\n:："“「]{0,40}?(?:\b(?:i|my|we)\b|我)')
# How much each wording in an earlier message lowers the log odds that a later sentence is about its writer.
_DOUBTS = {_ROLE_PLAY: 2.5, _INTRODUCED_SPEECH: 1.6, _SUPPOSITION: 1.4, _STORY: 1.2, _WORK_ON_TEXT: 0.6}
_MOST_DOUBT = 2.5


def cues(content: str, span: Span) -> Vector:
    """A 1 or a 0 for each cue, in the order that the shipped weights expect."""
    ends = content if len(content) <= 2 * END_CHARS else f"{content[:END_CHARS]}\n{content[-END_CHARS:]}"
    sentence = span.of(content).lower()
    in_message = [pattern.search(ends) for pattern in (_ROLE_PLAY, _SUPPOSITION, _WORK_ON_TEXT, _STORY, _SAID_TO_LAST)]
    in_sentence = [pattern.search(sentence) for pattern in (_SUPPOSITION, _SAID_TO_LAST, FIRST_PERSON, QUESTION_MARK)]
    is_arithmetic_puzzle = _PUZZLE.search(ends) and len(_NUMBER.findall(ends)) > 1
    return np.array([bool(match) for match in (*in_message, *in_sentence, is_arithmetic_puzzle)], np.float32)


def doubt_after(earlier_messages: list[str]) -> float:
    """How far the user's last messages speak against the next being their own words, in log odds.

    It is bounded, and a sure statement outweighs it, since people do step out of a game to say something true.
    """
    doubts = [doubt for pattern, doubt in _DOUBTS.items() if any(map(pattern.search, earlier_messages))]
    return min(_MOST_DOUBT, sum(doubts))
