"""What a lasting statement can be about. A profile is grouped by topic, and shares its room out by subject."""

from typing import Literal, NamedTuple, get_args

Topic = Literal["identity", "home", "work", "people", "health", "diet", "preferences", "instructions", "plans"]
TOPICS: tuple[Topic, ...] = get_args(Topic)


class Subject(NamedTuple):
    topic: Topic
    worth: float  # How often an assistant needs it unasked, from 0 to 1.
    is_vital: bool = False  # Missing it could do harm, so it is cut last.


# The order is that of the classifier's outputs, so a change here calls for fitting it again.
SUBJECTS = {
    "name": Subject("identity", 1),
    "age": Subject("identity", 0.7),
    "origin": Subject("identity", 0.7),
    "self": Subject("identity", 0.6),
    "residence": Subject("home", 1),
    "household": Subject("home", 0.6),
    "belongings": Subject("home", 0.6),
    "money": Subject("home", 0.6),
    "job": Subject("work", 1),
    "workplace": Subject("work", 0.5),
    "study": Subject("work", 0.6),
    "partner": Subject("people", 0.8),
    "children": Subject("people", 0.8),
    "family": Subject("people", 0.5),
    "friends": Subject("people", 0.4),
    "pets": Subject("people", 0.8),
    "allergy": Subject("health", 1, is_vital=True),
    "medication": Subject("health", 1, is_vital=True),
    "condition": Subject("health", 1),
    "wellbeing": Subject("health", 0.6),
    "restriction": Subject("diet", 1),
    "food": Subject("diet", 0.8),
    "preference": Subject("preferences", 1),
    "routine": Subject("preferences", 0.6),
    "hobby": Subject("preferences", 0.7),
    "instruction": Subject("instructions", 1, is_vital=True),
    "plan": Subject("plans", 0.5),
}
