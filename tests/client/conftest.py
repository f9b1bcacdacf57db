import asyncio
import inspect

import pytest

from quoth import AsyncQuoth, Quoth


class EitherClient:
    """Lets one test drive both kinds of client. The sync one runs in a thread, since the server needs this loop."""

    def __init__(self, is_async, url):
        self.is_async, self.url = is_async, url
        self.client = self.make()

    def make(self, **options):
        return (AsyncQuoth if self.is_async else Quoth)(self.url, **options)

    async def __call__(self, method, *args, **kwargs):
        if not self.is_async:
            result = await asyncio.to_thread(method, *args, **kwargs)
            return await asyncio.to_thread(list, result) if hasattr(result, "__next__") else result
        result = method(*args, **kwargs)
        result = await result if inspect.isawaitable(result) else result
        return [item async for item in result] if hasattr(result, "__anext__") else result


@pytest.fixture(params=["sync", "async"])
def either(request, quoth):
    return EitherClient(request.param == "async", str(quoth.http.base_url))
