"""What stands in for the parts of an SDK's client."""

from __future__ import annotations

from typing import Any


class Overlay:
    """Stands in for `wrapped`, with some attributes replaced. Those in `refused` would bypass memory, and so raise."""

    def __init__(self, wrapped: Any, refused: tuple[str, ...] = (), **replacements: Any) -> None:
        vars(self).update(replacements, _wrapped=wrapped, _refused=refused)

    def __getattr__(self, name: str) -> Any:
        if name in self._refused:
            raise AttributeError(f"{name} would bypass memory and its processors. Use create.")
        return getattr(self._wrapped, name)


class Stream:
    """Stands in for the SDK's stream, sync or async. A turn whose stream is closed before its end is not stored.

    `first_stream` is the SDK's stream of the turn's first model call.
    """

    def __init__(self, chunks: Any, first_stream: Any) -> None:
        self._chunks = chunks
        self._first_stream = first_stream

    @property
    def response(self) -> Any:
        return self._first_stream.response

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
        return self._first_stream.close()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Any:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._chunks.aclose()
        await self._first_stream.close()
