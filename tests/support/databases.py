import uuid
from urllib.parse import urlsplit

import pytest

from app.db.address import Address
from app.db.migrate import distribute_tables, migrate


class Databases:
    """Makes scratch databases on a server, so that no test touches the one that its URL names."""

    def __init__(self, address):
        self._address = address
        self._names = []

    async def create(self, options=""):
        name = f"quoth_test_{uuid.uuid4().hex[:12]}"
        workers = await self.citus_workers()
        for worker in (None, *workers):
            await run_sql(self._url(worker), f"CREATE DATABASE {name} {options}")
            if workers:
                await run_sql(self._url(worker, name), "CREATE EXTENSION citus")
        self._names.append(name)
        for worker in workers:
            await run_sql(self._url(None, name), "SELECT citus_add_node($1, $2)", *worker)
        return self._url(None, name)

    async def migrated(self):
        """On Citus it is distributed too, so that the whole suite runs on shards."""
        address = Address.from_url(url := await self.create())
        await (distribute_tables(address, 4) if await self.citus_workers() else migrate(address))
        return url

    async def citus_workers(self):
        if not await run_sql(self._address.dsn, "SELECT FROM pg_extension WHERE extname = 'citus'"):
            return []
        return await run_sql(self._address.dsn, "SELECT nodename, nodeport FROM pg_dist_node WHERE groupid > 0")

    async def drop_all(self):
        for worker in (None, *await self.citus_workers()):
            for name in self._names:
                await run_sql(self._url(worker), f"DROP DATABASE {name} WITH (FORCE)")

    def _url(self, worker, name=None):
        parts = urlsplit(self._address.dsn)
        place = f"{parts.netloc.rpartition('@')[0]}@{worker[0]}:{worker[1]}" if worker else parts.netloc
        return f"postgresql://{place}/{name or parts.path[1:]}?{parts.query}"


async def run_sql(url, sql, *args):
    connection = await Address.from_url(url).connect()
    try:
        return await connection.fetch(sql, *args)
    finally:
        await connection.close()


def container_url(stack):
    import docker
    from testcontainers.postgres import PostgresContainer

    try:
        docker.from_env().ping()
    except docker.errors.DockerException:
        pytest.fail("--containers needs a Docker engine, and none answers. Start one, or leave the option out.", False)
    return stack.enter_context(PostgresContainer("pgvector/pgvector:pg18", driver=None)).get_connection_url()
