"""Tells a question about the whole person, which the profile answers, from one about something in their life."""

import re

from app.text.analysis import tokenize

_LONGEST_CHARS = 200
_THE_PERSON = re.compile(
    r"\b(?:(?:about|abt|on|of|describe|know|remember) (?:me|myself|(?:the|this) user)|who (?:am i|i am)"
    r"|(?:my|user'?s?) (?:profile|background|bio)|person (?:am i|i am)|summari[sz]e me)\b"
    r"|(?:关于|對|对|了解|瞭解|认识|認識|记得|記得|记住了?|知道|介绍|介紹|描述|总结|说说|說說|讲讲|關於)一?下?(?:我|用户)"
    r"|我是[谁誰]|我是.{0,2}(?:什么|什麼|怎么|怎)[样樣]?的?人|(?:我|用户)的?.{0,2}(?:信息|资料|資料|情况|档案|画像)"
)
# The words with which people ask what is known of them. A question about the whole person has only these and common
# words. Any other word, such as "sister", makes it a narrower question.
_ABOUT_KNOWING = re.compile(
    r"\b(?:know[ns]?|knew|remember\w*|recall|learn\w*|tell|told|sa(?:y|id)|shared?|describe|summar\w+|list|show|give"
    r"|stored?|saved?|kept|got|gathered|picked|memory|memories|info\w*|facts?|details?|data|profile|background|bio"
    r"|overview|rundown|everything|things?|stuff|kind|sort|person|user'?s?|far|now|already|actually|really|exactly"
    r"|still|even|well|hey|hi|hello|ok|okay|um|pls|plz|u|ya|wat|whats|abt|quick|short|brief\w*|remind|you've|chats?)\b"
    r"|关于|關於|了解|瞭解|认识|認識|记[得住录]|記[得住]|知道|介绍|介紹|描述|总结|说|說|讲|自己|用户|个人|個人|基本|信息|资料|資料"
    r"|情况|档案|画像|印象|事情?|东西|样|樣|人|目前|现在|到底|所有|已经|来|你好|简单|一些|保存|多少|一下|告诉|可以|请问"
)


def asks_for_profile(question: str) -> bool:
    if len(question) > _LONGEST_CHARS:
        return False
    text = " ".join(question.lower().replace("’", "'").split())
    remainder = _ABOUT_KNOWING.sub(" ", text)
    return bool(_THE_PERSON.search(text)) and all(token.common for token in tokenize(remainder))
