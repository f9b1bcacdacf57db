from concurrent.futures import ThreadPoolExecutor

from app.db.embedded import account


def test_servers_that_start_together_create_the_account_once(tmp_path, monkeypatch):
    """A slow script stands in for useradd, since a test must not add accounts to the machine."""
    useradd, runs = tmp_path / "useradd", tmp_path / "runs"
    useradd.write_text(f"#!/bin/sh\nsleep 0.2\necho run >> {runs}\n")
    useradd.chmod(0o755)
    monkeypatch.setattr(account.shutil, "which", lambda *_, **__: str(useradd))
    monkeypatch.setattr(account, "_find", lambda _: runs.exists())
    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(account._create, ["quoth"] * 3))
    assert runs.read_text() == "run\n"
