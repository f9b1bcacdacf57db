"""The account that PostgreSQL runs as. It refuses root, and containers and CI are root."""

import fcntl
import logging
import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.errors import SetupError

logger = logging.getLogger(__name__)

_NAME = "quoth"


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int

    @property
    def is_ours(self) -> bool:
        """Whether this process runs as this account already."""
        return self.uid == os.geteuid()

    def process_options(self) -> dict[str, Any]:
        """Arguments for `subprocess`. The environment is not passed on, since it holds our keys."""
        switch = {} if self.is_ours else {"user": self.uid, "group": self.gid, "extra_groups": []}
        return {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}, "start_new_session": True, **switch}

    def make_private(self, folder: Path) -> None:
        """Create `folder` if need be, and let only this account into it."""
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
        if not self.is_ours:
            os.chown(folder, self.uid, self.gid)

    def prepare(self, folder: Path, variable: str) -> None:
        """Create one of Quoth's folders, and make sure that this account can pass through it."""
        _make_reachable(folder)
        if self.is_ours or self._can_enter(folder):
            return
        # Only an empty folder is known to be Quoth's alone. A parent is never ours to open up.
        if self._can_enter(folder.parent) and not any(folder.iterdir()):
            os.chown(folder, -1, self.gid)
            folder.chmod(0o710)
            return
        closed = next(path for path in [*reversed(folder.parents), folder] if not self._can_enter(path))
        raise SetupError(
            f"PostgreSQL cannot run as root, and its account '{self.name}' may not enter {closed}. "
            f"Set {variable} to a folder outside it, or run Quoth as an ordinary user."
        )

    def _can_enter(self, folder: Path) -> bool:
        return subprocess.run(["test", "-x", folder], check=False, **self.process_options()).returncode == 0


def choose_account(cluster: Path) -> Account:
    """This process's own account, unless that is root. Then it is the cluster's owner, or an account made for it."""
    if os.geteuid() != 0:
        return Account(str(os.geteuid()), os.geteuid(), os.getegid())
    if cluster.exists() and (status := cluster.stat()).st_uid != 0:
        return Account(str(status.st_uid), status.st_uid, status.st_gid)
    entry = _find(_NAME) or _create(_NAME) or _shared_account()
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid)


def _make_reachable(folder: Path) -> None:
    """Create a folder and its missing parents so that others can pass, whatever the umask."""
    for path in [*reversed(folder.parents), folder]:
        if not path.exists():
            path.mkdir(exist_ok=True)
            path.chmod(0o755)


def _find(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def _create(name: str) -> pwd.struct_passwd | None:
    # An account of its own, because other services run as `nobody` and could then read the data.
    if useradd := shutil.which("useradd", path=f"/usr/sbin:/sbin:{os.defpath}"):
        # Two runs of useradd at once can both succeed, and the second then gives the name another number. The program
        # itself is the one file that every Quoth on this machine can agree to lock.
        with Path(useradd).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _find(name):
                logger.info("Creating the system account '%s' to run PostgreSQL, which refuses root", name)
                options = ["--system", "--user-group", "--home-dir", "/nonexistent", "--shell", "/bin/false"]
                subprocess.run([useradd, *options, name], check=False, capture_output=True)
    return _find(name)


def _shared_account() -> pwd.struct_passwd:
    if not (entry := _find("nobody")):
        raise SetupError(f"PostgreSQL cannot run as root. Create an account '{_NAME}', or set DATABASE_URL.")
    logger.warning("PostgreSQL runs as 'nobody', so any other process of that account can read the data")
    return entry
