"""Whether two notes contradict each other, by rules over their words. No model is asked, so it can run on a write.

The rules lean towards silence: two statements must be about one thing before their difference counts.
"""

from collections import defaultdict

from app.notes.conflicts import cues
from app.notes.conflicts.statements import Statement, weight
from app.notes.conflicts.values import DATE_KINDS, take_values
from app.text.analysis import key_terms

# After a word of change, this part of the shorter statement's words must recur in the other.
_SHARED_AFTER_CHANGE = 0.33
_SHARED_BEFORE_DENIAL = 0.5


def contradiction(earlier: list[Statement], later: list[Statement]) -> str | None:
    """The reason, if they do."""
    agreed = {each.text for each in earlier} & {each.text for each in later}
    firsts, seconds = ([each for each in side if each.text not in agreed] for side in (earlier, later))
    return next(filter(None, (_between(first, second) for first in firsts for second in seconds)), None)


def frame_terms(note: list[Statement]) -> list[str]:
    """The search terms that a rival would share: all but those of the values."""
    text = take_values(" ".join(each.text for each in note))[1]
    slots = [each.slot for each in note if each.slot]
    objects = {word for slot in slots for word in slot.object}
    own = [term for term in key_terms(text) if term not in objects and not objects.issuperset(term)]
    return list(dict.fromkeys([*own, *(term for slot in slots for term in cues.RELATION_TERMS.get(slot.relation, ()))]))


def _between(first: Statement, second: Statement) -> str | None:
    shared = first.words & second.words
    if not _same_subject(first, second) or (second.says(cues.ADDITION) and not first.says(cues.ADDITION)):
        return None
    denied = first.denies(shared), second.denies(shared)
    if denied[0] != denied[1] and _is_denial(*((first, second) if denied[1] else (second, first)), later=second):
        return "One denies what the other states."
    if denied[0] == denied[1] and (kind := _differing_kind(first, second, denied[0])):
        return f"They give different {'dates or times' if kind in DATE_KINDS else 'values'} for the same thing."
    if not any(denied) and _other_object(first, second):
        return "They give different values for the same thing."
    return "The later one tells of a change to the same thing." if _tells_of_change(first, second) else None


def _tells_of_change(first: Statement, second: Statement) -> bool:
    """It says that something changed, is about the same thing, and neither repeats the first nor agrees in values."""
    if not second.says(cues.CHANGE) or first.says(cues.EVENT) or first.says(cues.CHANGE) or first.words <= second.words:
        return False
    agrees = first.values and {each[:2] for each in first.values} <= {each[:2] for each in second.values}
    is_changeable = first.values or first.slot
    return (
        bool(is_changeable)
        and not agrees
        and _shared(first, second) >= 2
        and _overlap(first, second) >= _SHARED_AFTER_CHANGE
    )


def _same_subject(first: Statement, second: Statement) -> bool:
    """Two names that each stand in one statement only, or that change places, are two subjects."""
    are_named_apart = first.name and second.name and first.name != second.name
    if are_named_apart and (first.name in second.words) == (second.name in first.words):
        return False
    return first.labels == second.labels or (second.says(cues.CHANGE) and not second.labels)


def _is_denial(stated: Statement, denied: Statement, later: Statement) -> bool:
    """ "No coffee" denies "coffee every morning", but "no iced coffee" does not deny "coffee"."""
    shared = stated.words & denied.words
    if _changed_kinds(stated, denied) or not (
        shared or {v[:2] for v in stated.values} & {v[:2] for v in denied.values}
    ):
        return False
    clause = max(denied.clauses, key=lambda clause: len(clause.words & shared))
    is_the_point = weight(clause.words) >= 0.5 * max(weight(denied.words), weight(stated.words) - 2)
    if is_the_point and clause.words <= stated.words and len(denied.values) <= len(stated.values):
        return clause.words == stated.words or not (stated.says(cues.EVENT) or _is_part_of_word(denied, stated))
    return later.says(cues.CHANGE) and _overlap(stated, denied) >= _SHARED_BEFORE_DENIAL


def _is_part_of_word(denied: Statement, stated: Statement) -> bool:
    """面 is denied, and 面包 is stated."""
    last = denied.text.rstrip("。.!！了")[-1:]
    return not last.isascii() and any(last + word in stated.text for word in stated.words - denied.words)


def _differing_kind(first: Statement, second: Statement, denied: bool) -> str | None:
    kinds = _changed_kinds(first, second)
    if second.says(cues.CHANGE) and not denied:
        kinds = kinds or _new_date(first, second)
        return kinds[0] if kinds and _overlap(first, second) >= _SHARED_AFTER_CHANGE else None
    if denied or not kinds or any(each.says(cues.EVENT) for each in (first, second)):
        return None
    vague = cues.OCCASION if kinds[0] in DATE_KINDS else cues.ESTIMATE
    if first.says(vague) != second.says(vague) or (vague is cues.OCCASION and first.says(vague)):
        return None
    # One can own both red and blue, and swim on Mondays and Thursdays. "The car is red" leaves no such room.
    adds_up = kinds[0] == "class 0" or (kinds[0] == "weekday" and first.says(cues.PERSONAL))
    if adds_up and not first.says(cues.COPULA):
        return None
    return kinds[0] if _same_frame(first, second) else None


def _same_frame(first: Statement, second: Statement) -> bool:
    """A longer sentence may be a rewording. A word or two more only narrows the subject, as "design deadline" does."""
    fewer, more = sorted((first.words, second.words), key=len)
    if fewer == more:
        return True
    return weight(fewer) >= 2 and weight(fewer - more) <= 0.25 * weight(fewer) and weight(more - fewer) >= 2


def _changed_kinds(first: Statement, second: Statement) -> list[str]:
    """The kinds of value that both give, and in which neither merely adds to the other."""
    old, new = _by_kind(first), _by_kind(second)
    if second.says(cues.CHANGE):  # "From Friday to Monday" also names the old one.
        new = {kind: values[-1:] for kind, values in new.items()}
    return [kind for kind in old if kind in new and set(old[kind]) - set(new[kind]) and set(new[kind]) - set(old[kind])]


def _new_date(first: Statement, second: Statement) -> list[str]:
    """A day that moved from "Friday" to "the 12th"."""
    old, new = (_by_kind(each).keys() & {"month", "day", "weekday", "relative"} for each in (first, second))
    return sorted(new) if old and not old & new else []


def _by_kind(statement: Statement) -> dict[str, list[str | float]]:
    values = defaultdict(list)
    for kind, value, _ in statement.values:
        values[kind].append(value)
    return values


def _other_object(first: Statement, second: Statement) -> bool:
    if not (old := first.slot) or not old.object:
        return False
    if (new := second.slot) and old.relation == new.relation == "over":
        return (old.subject, old.object) == (new.object, new.subject)
    if old.object <= second.words and not (new and second.says(cues.CHANGE)):
        return False
    if new and (new.relation, new.subject) == (old.relation, old.subject):
        return bool(new.object) and not new.object <= old.object
    is_named = bool(old.subject) and weight(old.subject - second.words) <= 0.25 * weight(old.subject)
    return old.relation == "is" and is_named and second.says(cues.CHANGE) and bool(second.words - first.words)


def _overlap(first: Statement, second: Statement) -> float:
    """0 if one word stands in place of another, as in "the rent" and "the salary": that is another subject."""
    shared = _shared(first, second)
    swapped = all(0 < weight(words) <= 1 for words in (first.words - second.words, second.words - first.words))
    if first.words and first.words <= second.words:
        return 1
    return shared / min(weight(first.words), weight(second.words)) if shared >= 1 and not swapped else 0


def _shared(first: Statement, second: Statement) -> float:
    return weight((first.words & second.words) - cues.GENERIC)
