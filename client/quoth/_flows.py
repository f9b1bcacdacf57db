"""How one copy of the logic serves both clients.

A flow is a generator that does no I/O itself. It yields a function, and is sent that function's result: the sync
driver calls it, and the async driver also awaits it. It yields an `Emit` to hand its caller an item.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Emit(Generic[T]):
    item: T


Step = Callable[[], Any]
Flow = Generator[Step, Any, T]  # A flow that returns one result.
Items = Generator[Step | Emit[T], Any, None]  # A flow that emits items.

END = object()  # What `next_of` gives when there is no more.


class Sync:
    """Drives flows in the caller's thread."""

    def _run(self, flow: Flow[T]) -> T:
        [result] = self._iterate(_emit_result(flow))
        return result

    def _iterate(self, flow: Items[T]) -> Generator[T, None, None]:
        result, error = None, None
        while (step := _advance(flow, result, error)) is not None:
            result, error = None, None
            try:
                if isinstance(step, Emit):
                    yield step.item
                else:
                    result = step()
            except BaseException as raised:  # noqa: BLE001 - it is raised again inside the flow, which may clean up
                error = _Abandoned() if isinstance(raised, GeneratorExit) else raised


class Async:
    """Drives flows on the running event loop."""

    async def _run(self, flow: Flow[T]) -> T:
        [result] = [item async for item in self._iterate(_emit_result(flow))]
        return result

    async def _iterate(self, flow: Items[T]) -> AsyncGenerator[T, None]:
        result, error = None, None
        while (step := _advance(flow, result, error)) is not None:
            result, error = None, None
            try:
                if isinstance(step, Emit):
                    yield step.item
                else:
                    result = step()
                    if inspect.isawaitable(result):
                        result = await result
            except BaseException as raised:  # noqa: BLE001 - it is raised again inside the flow, which may clean up
                error = _Abandoned() if isinstance(raised, GeneratorExit) else raised


class _Abandoned(BaseException):
    """The caller stopped iterating. Unlike GeneratorExit, it lets the flow take steps to close what it opened."""


def _advance(flow: Items[T], result: Any, error: BaseException | None) -> Step | Emit[T] | None:
    """Resumes the flow with its last step's result or error. Returns what it yields next, or None if it has ended."""
    try:
        return flow.throw(error) if error else flow.send(result)
    except (StopIteration, _Abandoned):
        return None


def _emit_result(flow: Flow[T]) -> Items[T]:
    yield Emit((yield from flow))


def next_of(items: Any) -> Step:
    """A step that takes the next item of an iterator, sync or async."""
    return lambda: anext(items, END) if hasattr(items, "__anext__") else next(items, END)


class operation(Generic[P, T]):
    """Makes a flow a method, which on the async client is awaited."""

    def __init__(self, flow: Callable[Concatenate[Any, P], Flow[T]]) -> None:
        self.flow = flow

    @overload
    def __get__(self, client: None, owner: type) -> operation[P, T]: ...
    @overload
    def __get__(self, client: Sync, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: Async, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else _bound(self.flow, client, client._run)


class iteration(Generic[P, T]):
    """Makes a flow a method that returns an iterator, which on the async client is an async one."""

    def __init__(self, flow: Callable[Concatenate[Any, P], Items[T]]) -> None:
        self.flow = flow

    @overload
    def __get__(self, client: None, owner: type) -> iteration[P, T]: ...
    @overload
    def __get__(self, client: Sync, owner: type) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, client: Async, owner: type) -> Callable[P, AsyncIterator[T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else _bound(self.flow, client, client._iterate)


def _bound(flow: Callable[..., Any], client: Any, drive: Callable[[Any], Any]) -> Callable[..., Any]:
    """The flow as a method of `client`, with its own signature and docstring, that `drive` runs when it is called."""
    method = flow.__get__(client)
    return wraps(method)(lambda *args, **kwargs: drive(method(*args, **kwargs)))
