"""Real PostgreSQL and the real local embedder. Only remote model endpoints are scripted."""

import functools
import gc
import os
import shutil
import tempfile
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import hypothesis
import pytest

from app.db.address import Address
from app.db.locate import locate_database
from app.models import local
from app.settings import Settings
from tests.support.databases import Databases, container_url, run_sql
from tests.support.endpoints import EmbeddingsEndpoint
from tests.support.quoth import User, running_quoth

hypothesis.settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
hypothesis.settings.load_profile("quick")

# A developer's own settings must not point the tests at their data or at a paid endpoint.
for name in list(os.environ):
    if name in ("DATABASE_URL", "BIGMODEL_API_KEY", "PORT") or (
        name.startswith("QUOTH_") and name != "QUOTH_CACHE_DIR"
    ):
        del os.environ[name]

# The real model, but loaded once and not for each of the many services that the tests start.
local.Runtime = functools.cache(local.Runtime)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk all that was imported.


def pytest_addoption(parser):
    parser.addoption("--containers", action="store_true", help="run PostgreSQL with testcontainers")
    parser.addoption("--full", action="store_true", help="run the fault tests at full length")
    parser.addoption("--seed", type=int, default=0, help="for the fault tests' random choices")


@pytest.fixture(scope="session")
def open_root():
    """Unlike pytest's own folders, this one can be entered by the account that runs PostgreSQL for root."""
    folder = Path(tempfile.mkdtemp(prefix="quoth-test-", dir="/tmp"))
    folder.chmod(0o711)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def open_folder(open_root):
    folder = Path(tempfile.mkdtemp(dir=open_root))
    folder.chmod(0o711)
    return folder


@pytest.fixture(scope="session")
async def databases(request, open_root):
    async with AsyncExitStack() as stack:
        url = os.environ.get("TEST_DATABASE_URL")
        if not url and (request.config.getoption("--containers") or os.environ.get("TEST_CONTAINERS") == "1"):
            url = container_url(stack)
        keeps_data = bool(url)
        if not url:
            url = (await stack.enter_async_context(locate_database(Settings(data_dir=open_root / "data")))).dsn
        databases = Databases(Address.from_url(url))
        if keeps_data:
            stack.push_async_callback(databases.drop_all)
        yield databases


@pytest.fixture(scope="session")
async def quoth(databases):
    """One service with default settings, shared by the tests that only need users of their own."""
    async with running_quoth(await databases.migrated()) as quoth:
        assert quoth.service.model.problem is None
        yield quoth


@pytest.fixture
async def user(quoth):
    yield (user := User(quoth, f"user-{uuid.uuid4().hex}"))
    await quoth.service.eraser.user(user.id)  # Or later tests would wait behind its vectors.


@pytest.fixture(scope="session")
async def spare_database(databases):
    return await databases.migrated()


@pytest.fixture
async def start(spare_database):
    """Starts a service with other settings. The starts of one test share a database, which begins empty."""
    url = spare_database
    for table in ("users", "jobs", "instance", "api_keys", "erasures"):
        await run_sql(url, f"DELETE FROM quoth.{table}")

    @asynccontextmanager
    async def start(**settings):
        async with running_quoth(url, **settings) as quoth:
            yield quoth

    start.url = url
    return start


@pytest.fixture
def embeddings():
    with EmbeddingsEndpoint() as endpoint:
        yield endpoint
