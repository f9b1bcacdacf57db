"""Words that say little about a topic. They are indexed, for phrases, but do not rank a query."""

# "may" and "will" are left out: they are also a month and names.
_ENGLISH = """
a about after again all also am an and any anything are aren't as at be because been before being both but
by can can't could did didn't do does doesn't doing don't during each ever for from had has have having he
her here hers herself him himself his how i i'd i'll i'm i've if in into is isn't it it's its itself just me
might mine more most much my myself no nor not of off on once only or other our ours out over please shall
she should so some something such than that that's the their theirs them then there these they this those
through to too up us very was wasn't we we're were what what's when where where's which while who who's whom
whose why with would you you're your yours
"""
ENGLISH = frozenset(_ENGLISH.split())

# Pronouns, particles and question words of Chinese, and the particles of Japanese.
CHARACTERS = frozenset(
    "的了是我你您他她它们吗呢吧啊呀哦嘛哈么什啥哪些这那个有在和与及或就都也还又很把被给对从着过得之其谁怎请"
    "のはがをにへとでもかねよすまだた"
)
PAIRS = frozenset(["多少", "如何", "为何", "是否", "可以", "一下", "告诉", "知道", "记得", "时候", "来着", "请问"])
