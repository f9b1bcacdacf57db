"""What stands in for the parts of an SDK's client."""

from __future__ import annotations

from typing import Any


class Overlay:
    """`beneath`, with some attributes of its own. It refuses those that would pass by memory without a word."""

    def __init__(self, beneath: Any, refused: tuple[str, ...] = (), **own: Any) -> None:
        vars(self).update(own, _beneath=beneath, _refused=refused)

    def __getattr__(self, name: str) -> Any:
        if name in self._refused:
            raise AttributeError(f"{name} would bypass memory and its processors. Use create.")
        return getattr(self._beneath, name)


class Stream:
    """Like the SDK's own, of either kind. A turn whose stream is closed before its end is not stored."""

    def __init__(self, chunks: Any, first: Any) -> None:
        self._chunks = chunks
        self._first = first

    @property
    def response(self) -> Any:
        return self._first.response

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return next(self._chunks)

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        return anext(self._chunks)

    def close(self) -> Any:
        if hasattr(self._chunks, "aclose"):
            return self.__aexit__()
        self._chunks.close()
        return self._first.close()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Any:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._chunks.aclose()
        await self._first.close()
