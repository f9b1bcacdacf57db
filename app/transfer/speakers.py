"""Who the user is in a chat between people. The others' words are marked, so that none pass for the user's."""

from app.errors import InvalidArgument
from app.log.fields import known_role
from app.text.clean import one_line
from app.transfer.records import MessageRecord

_MYSELF = frozenset(["me", "you", "myself", "self", "我", "自己", "本人"])
_MOST_NAMED = 12


class Speakers:
    """The people who speak in one upload. `add` must see every message before `check` or `is_third_party` is called."""

    def __init__(self, me: str | None) -> None:
        self._me = _folded(me) if me else None
        self._names: dict[str, None] = {}
        self._has_me = False  # Whether the person whom the `me` option names has spoken.
        self._has_owner = False  # Whether a file says of any message that its owner spoke.
        self._is_between_people = False

    def add(self, record: MessageRecord, is_between_people: bool | None) -> None:
        if is_between_people is False or not _has_user_role(record):
            return
        self._is_between_people |= bool(is_between_people) or record.is_me is False
        self._has_me |= self._is_named_me(record)
        self._has_owner |= record.is_me is True or _folded(record.fields.get("name")) in _MYSELF
        if record.fields.get("name") and len(self._names) <= _MOST_NAMED:
            self._names[one_line(str(record.fields["name"]))[:60]] = None

    def check(self) -> str | None:
        """Returns a warning if it is unclear who the user is. Raises if `me` names none of several speakers."""
        names = ", ".join(sorted(self._names)[:_MOST_NAMED])
        if len(self._names) > _MOST_NAMED:
            names += ", and more"
        # With one speaker, the user may well be the silent one.
        if self._me and len(self._names) > 1 and not self._has_me:
            raise InvalidArgument(f"me: nobody of that name speaks here. The speakers are {names}.")
        if self._me and self._names and not (self._has_me or self._has_owner):
            return f"Nobody of the name given speaks here, so {names} counts as another person."
        if not self._names or self._me or self._has_owner:
            return None
        if not self._has_others:
            return f"{names} is taken to be the user. If that is another person, say who you are with --me NAME."
        return (
            f"This is a chat between people ({names}), and it does not say which of them is the user. So all count as "
            "other people, whose words stay out of the profile. Say who you are with --me NAME (me over HTTP), after "
            "undoing this import if it was no dry run."
        )

    def is_third_party(self, record: MessageRecord, is_between_people: bool | None) -> bool:
        """Whether a person other than the user said this."""
        if is_between_people is False or not _has_user_role(record) or self._is_named_me(record):
            return False
        if record.is_me is not None:
            return not record.is_me
        name = _folded(record.fields.get("name"))
        return bool(is_between_people or (name and self._has_others)) and name not in _MYSELF

    @property
    def _has_others(self) -> bool:
        others = [name for name in self._names if _folded(name) not in _MYSELF]
        return self._is_between_people or bool(self._me) or len(others) + self._has_owner > 1

    def _is_named_me(self, record: MessageRecord) -> bool:
        return bool(self._me) and self._me in (_folded(record.fields.get("name")), _folded(record.speaker_id))


def _has_user_role(record: MessageRecord) -> bool:
    return known_role(str(record.fields.get("role"))) == "user"


def _folded(name: object) -> str:
    return one_line(str(name or "")).casefold()
