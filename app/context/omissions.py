"""What a section left out, and why."""

from collections import Counter
from collections.abc import Iterable

from pydantic import TypeAdapter

from app.context.schemas import MOST_OMITTED, Omission, Reason, Section, SectionName

_OMISSIONS = TypeAdapter(list[Omission])


class Omissions:
    def __init__(self) -> None:
        self._listed: list[dict[str, str]] = []
        self._counts: Counter[Reason] = Counter()

    def add(self, reason: Reason, item_ids: Iterable[str], total: int | None = None) -> None:
        """Records items that were left out for a reason. `total` also counts those whose ids were not read."""
        item_ids = list(item_ids)
        listed = item_ids[: MOST_OMITTED - len(self._listed)]
        self._listed += [{"id": item_id, "reason": reason} for item_id in listed]
        self._counts[reason] += len(item_ids) if total is None else total

    def section(self, name: SectionName, tokens: int, included: int, cut: int, ids: list[str]) -> Section:
        return Section(
            name=name,
            tokens=tokens,
            included=included,
            cut=cut,
            ids=ids,
            omitted=_OMISSIONS.validate_python(self._listed),
            omitted_total=self._counts.total(),
            omitted_counts={reason: count for reason, count in self._counts.items() if count > 0},
        )
