"""A user's profile: their own words about themselves, chosen anew for each request."""

from dataclasses import dataclass

from app.access.authorised import AuthorisedId
from app.db.pool import Database
from app.log.visibility import Filter, TimeRange, Visibility
from app.offload import in_thread, total_chars
from app.profile.lines import in_reading_order
from app.profile.marker import ProfileMarker
from app.profile.marks import Mark, read_marks
from app.profile.schemas import Profile, ProfileItem, ProfileQuery
from app.profile.selection import ProfileSelection, select
from app.search.embeddings import Embeddings


@dataclass(frozen=True)
class ProfileView:
    selection: ProfileSelection
    warnings: list[str]


class Profiles:
    def __init__(self, db: Database, marker: ProfileMarker, embeddings: Embeddings) -> None:
        self._marker = marker
        self._db = db
        self._embeddings = embeddings

    async def profile(self, user_id: AuthorisedId, query: ProfileQuery) -> Profile:
        times = TimeRange(since=query.since, until=query.until) if query.since or query.until else None
        wanted = Filter(conversation_id=query.conversation_id, name=query.name, time_range=times)
        view = await self.view(Visibility(user_id, as_of=query.as_of).narrowed(wanted), query.max_tokens)
        warnings = list(view.warnings)
        if left_out := len(view.selection.no_room):
            warnings.append(f"At least {left_out} more statements did not fit in max_tokens.")
        return Profile(items=list(map(_item, in_reading_order(view.selection.chosen))), warnings=warnings)

    async def view(self, visible: Visibility, max_tokens: int, follows_search: bool = False) -> ProfileView:
        """Brings the marks up to date, and chooses those that fit in `max_tokens`.

        Pass `follows_search` after a ranked search, which has already had the tuned model read the newest messages.
        """
        if not follows_search:
            await self._embeddings.catch_up_tuned(visible.user_id)
        unmarked = await self._marker.catch_up(visible.user_id)
        marks = await read_marks(self._db, visible, max_tokens)
        selection = await in_thread(total_chars(mark.quote for mark in marks), lambda: select(marks, max_tokens))
        behind = f"The profile has not yet taken in the last {unmarked} messages."
        return ProfileView(selection, [behind] if unmarked else [])


def _item(mark: Mark) -> ProfileItem:
    return ProfileItem(topic=mark.topic, start=mark.span_start, end=mark.span_end, **mark._asdict())
