"""Run as a module: installs PostgreSQL and pgvector from conda-forge into a folder."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path, major: str) -> None:
    with tempfile.TemporaryDirectory(dir=prefix) as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {major}.*", "pgvector >=0.8"],
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index"), show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Downloading {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr)
        await rattler.install(records, prefix, cache_dir=Path(downloads, "packages"))


if __name__ == "__main__":
    os.umask(0o022)  # Under root, another account has to run these programs.
    try:
        asyncio.run(install(Path(sys.argv[1]), sys.argv[2]))
    except Exception as error:  # noqa: BLE001 - rattler's errors share no base class
        print(" ".join(str(error).split())[:300])
        sys.exit(1)
