"""Whether two notes contradict each other, by rules over their words. No model is asked, so it can run on a write.

The rules lean towards silence: two statements must be about one thing before their difference counts.
"""

from collections import defaultdict
from itertools import product

from app.notes.conflicts import cues
from app.notes.conflicts.statements import Statement, weight
from app.notes.conflicts.values import DATE_KINDS, take_values
from app.text.analysis import key_terms

# After a word of change, this part of the shorter statement's words must recur in the other.
_SHARED_AFTER_CHANGE = 0.33
_SHARED_BEFORE_DENIAL = 0.5  # The same, where one of the two statements is also a denial.


def contradiction(earlier: list[Statement], later: list[Statement]) -> str | None:
    """Why the two notes contradict each other, or None if they do not. Sentences that both have are ignored."""
    agreed = {statement.text for statement in earlier} & {statement.text for statement in later}
    for first, second in product(earlier, later):
        if first.text not in agreed and second.text not in agreed and (reason := _between(first, second)):
            return reason
    return None


def frame_terms(note: list[Statement]) -> list[str]:
    """The search terms that a rival would share: all but those of the values."""
    _, text = take_values(" ".join(statement.text for statement in note))
    slots = [statement.slot for statement in note if statement.slot]
    objects = {word for slot in slots for word in slot.object}
    # A Chinese term can have several characters, and an object's words are single ones.
    terms = [term for term in key_terms(text) if term not in objects and not objects.issuperset(term)]
    synonyms = [term for slot in slots for term in cues.RELATION_TERMS.get(slot.relation, ())]
    return list(dict.fromkeys([*terms, *synonyms]))


def _between(first: Statement, second: Statement) -> str | None:
    """Why two statements contradict each other, or None. Here and below, `first` is the earlier one."""
    if not _same_subject(first, second) or (second.says(cues.ADDITION) and not first.says(cues.ADDITION)):
        return None
    shared = first.words & second.words
    first_denies, second_denies = first.denies(shared), second.denies(shared)
    if first_denies != second_denies:
        stated, denied = (first, second) if second_denies else (second, first)
        if _is_denial(stated, denied, later=second):
            return "One denies what the other states."
    elif not first_denies:
        if kind := _differing_kind(first, second):
            return f"They give different {'dates or times' if kind in DATE_KINDS else 'values'} for the same thing."
        if _other_object(first, second):
            return "They give different values for the same thing."
    return "The later one tells of a change to the same thing." if _tells_of_change(first, second) else None


def _tells_of_change(first: Statement, second: Statement) -> bool:
    """Whether `second` tells of a change to the same thing, and does not repeat `first` or its values."""
    if not second.says(cues.CHANGE) or first.says(cues.EVENT) or first.says(cues.CHANGE) or first.words <= second.words:
        return False
    agrees = first.values and first.kinds_and_values <= second.kinds_and_values
    is_changeable = first.values or first.slot
    return (
        bool(is_changeable)
        and not agrees
        and _shared_weight(first, second) >= 2
        and _overlap(first, second) >= _SHARED_AFTER_CHANGE
    )


def _same_subject(first: Statement, second: Statement) -> bool:
    """Whether both may be about one subject.

    Two names that each stand in one statement only, or that change places, are two subjects.
    """
    are_named_apart = first.name and second.name and first.name != second.name
    if are_named_apart and (first.name in second.words) == (second.name in first.words):
        return False
    return first.labels == second.labels or (second.says(cues.CHANGE) and not second.labels)


def _is_denial(stated: Statement, denied: Statement, later: Statement) -> bool:
    """Whether `denied` denies what `stated` says.

    "No coffee" denies "coffee every morning", but "no iced coffee" does not deny "coffee".
    """
    shared = stated.words & denied.words
    if _changed_kinds(stated, denied) or not (shared or stated.kinds_and_values & denied.kinds_and_values):
        return False
    clause = max(denied.clauses, key=lambda clause: len(clause.words & shared))
    is_the_point = weight(clause.words) >= 0.5 * max(weight(denied.words), weight(stated.words) - 2)
    if is_the_point and clause.words <= stated.words and len(denied.values) <= len(stated.values):
        return clause.words == stated.words or not (stated.says(cues.EVENT) or _is_part_of_word(denied, stated))
    return later.says(cues.CHANGE) and _overlap(stated, denied) >= _SHARED_BEFORE_DENIAL


def _is_part_of_word(denied: Statement, stated: Statement) -> bool:
    """Whether what is denied is only the start of a stated Chinese word, as 面 (noodles) is of 面包 (bread)."""
    last = denied.text.rstrip("。.!！了")[-1:]
    return not last.isascii() and any(last + word in stated.text for word in stated.words - denied.words)


def _differing_kind(first: Statement, second: Statement) -> str | None:
    """The kind of value, such as a weekday, in which two statements about the same thing disagree."""
    kinds = _changed_kinds(first, second)
    if second.says(cues.CHANGE):
        kinds = kinds or _new_date(first, second)
        return kinds[0] if kinds and _overlap(first, second) >= _SHARED_AFTER_CHANGE else None
    if not kinds or first.says(cues.EVENT) or second.says(cues.EVENT):
        return None
    vague = cues.OCCASION if kinds[0] in DATE_KINDS else cues.ESTIMATE
    if first.says(vague) != second.says(vague) or (vague is cues.OCCASION and first.says(vague)):
        return None
    # One can own both red and blue, and swim on Mondays and Thursdays. "The car is red" leaves no such room.
    adds_up = kinds[0] == "colour" or (kinds[0] == "weekday" and first.says(cues.PERSONAL))
    if adds_up and not first.says(cues.COPULA):
        return None
    return kinds[0] if _same_frame(first, second) else None


def _same_frame(first: Statement, second: Statement) -> bool:
    """Whether both say the same thing around their values.

    A much longer sentence may be a rewording, but one more word only narrows the subject, as "design deadline" narrows
    "deadline".
    """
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
    """The kinds of date in `second`, if it gives its date in another form than `first`: "Friday", then "the 12th"."""
    old, new = (_by_kind(statement).keys() & {"month", "day", "weekday", "relative"} for statement in (first, second))
    return sorted(new) if old and not old & new else []


def _by_kind(statement: Statement) -> dict[str, list[str | float]]:
    values = defaultdict(list)
    for value in statement.values:
        values[value.kind].append(value.value)
    return values


def _other_object(first: Statement, second: Statement) -> bool:
    """Whether a relation that has one object at a time gets another: "lives in Oslo", then "lives in Rome"."""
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
    """The part of the shorter statement that the other shares, from 0 to 1.

    It is 0 if one word stands in place of another, as in "the rent" and "the salary", because that is another subject.
    """
    shared = _shared_weight(first, second)
    swapped = all(0 < weight(words) <= 1 for words in (first.words - second.words, second.words - first.words))
    if first.words and first.words <= second.words:
        return 1
    return shared / min(weight(first.words), weight(second.words)) if shared >= 1 and not swapped else 0


def _shared_weight(first: Statement, second: Statement) -> float:
    return weight((first.words & second.words) - cues.GENERIC)
