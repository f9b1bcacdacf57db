"""What the fitting commands share. They read signals that HTTP does not show, so they open the core itself."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import httpx

from app.api.application import create_app
from app.service import Service, open_service
from app.settings import Settings
from experiments.driver import Driver, bench_variables

SAMPLE = Path(__file__).with_name("sample.jsonl")


@asynccontextmanager
async def open_core() -> AsyncIterator[tuple[Service, Driver]]:
    """The service with default settings on the benchmarks' data, and a driver to store histories with."""
    settings = Settings(data_dir=Path(bench_variables()["QUOTH_DATA_DIR"]), api_key=None)
    async with open_service(settings) as service:
        app = create_app(lambda: nullcontext(service))
        app.state.service = service
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
            yield service, Driver(http)
