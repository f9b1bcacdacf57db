import uuid
import warnings
from urllib.parse import urlsplit

from app.db.address import Address


class Databases:
    """Makes scratch databases on a server, so that no test touches the one that its URL names."""

    def __init__(self, address):
        self._address = address
        self._names = []

    async def create(self, options=""):
        name = f"quoth_test_{uuid.uuid4().hex[:12]}"
        await run_sql(self._address.dsn, f"CREATE DATABASE {name} {options}")
        self._names.append(name)
        parts = urlsplit(self._address.dsn)
        return f"postgresql://{parts.netloc}/{name}?{parts.query}"

    async def drop_all(self):
        for name in self._names:
            await run_sql(self._address.dsn, f"DROP DATABASE {name} WITH (FORCE)")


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
        warnings.warn("No Docker engine answers, so the tests use the embedded server.", stacklevel=1)
        return None
    return stack.enter_context(PostgresContainer("pgvector/pgvector:pg18", driver=None)).get_connection_url()
