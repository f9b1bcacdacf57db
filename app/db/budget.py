"""Bounds in bytes. A limit on rows is not enough where one row can hold megabytes."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from app.settings import MIB

Item = TypeVar("Item")

READ_BYTES = 8 * MIB


class ReadBudget:
    """What one request may still read. It always admits its first item, so that anything stored can be read."""

    def __init__(self, most: float = READ_BYTES) -> None:
        self._most = most
        self._used = 0
        self.refused = 0

    @classmethod
    def unbounded(cls) -> "ReadBudget":
        return cls(math.inf)

    def admit(self, size: int) -> bool:
        """Whether an item of this size fits. If it does, its size is taken from the budget."""
        if self._used and self._used + size > self._most:
            self.refused += 1
            return False
        self._used += size
        return True

    def warnings(self, what_happened: str = "long messages were left out") -> list[str]:
        limit = f"one request reads at most {READ_BYTES // MIB} MiB. Ask for fewer, or get them by id"
        return [f"{self.refused} {what_happened}, because {limit}."] if self.refused else []


def groups(items: Sequence[Item], size: Callable[[Item], int], most: int) -> Iterator[Sequence[Item]]:
    """Runs of items whose sizes add up to `most` or less. A larger item is a run of its own."""
    start = total = 0
    for index, item in enumerate(items):
        item_size = size(item)
        total += item_size
        if total > most and index > start:
            yield items[start:index]
            start, total = index, item_size
    if items:
        yield items[start:]


def leading(items: Sequence[Item], size: Callable[[Item], int], most: int) -> Sequence[Item]:
    """The first items whose sizes add up to `most` or less, and at least one if there is any."""
    return next(groups(items, size, most), [])


def leading_rows(select: str, size: str, order: str, most: int = READ_BYTES) -> str:
    """SQL for the first rows of `select` that fit, and at least one. Each has `selected`, the count of all.

    `size` is SQL for the bytes of the row `chosen`.
    """
    return f"""SELECT * FROM (
        SELECT *, count(*) OVER () AS selected, coalesce(sum({size})
            OVER (ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS bytes_before
        FROM ({select}) chosen
    ) sized WHERE bytes_before < {most}"""
