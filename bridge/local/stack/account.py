"""The user that PostgreSQL runs as. It refuses to run as root."""

import os
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from bridge.local.downloads.cache import cache_folder

_NOBODY = 65534


@dataclass(frozen=True)
class Account:
    """The user and group of a server process, and what it takes to run programs and own files as them."""

    uid: int
    gid: int

    @property
    def is_ours(self) -> bool:
        return self.uid == os.geteuid()

    @property
    def process_options(self) -> dict[str, Any]:
        """Arguments that make `subprocess` run a program as this user."""
        return {} if self.is_ours else {"user": self.uid, "group": self.gid, "extra_groups": []}

    def can_enter(self, folder: Path) -> bool:
        """Whether this user can enter `folder`, or its nearest ancestor if it is yet to be made."""
        if self.is_ours:
            return True
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        return subprocess.run(["test", "-x", existing], cwd="/", **self.process_options).returncode == 0

    def give(self, path: Path) -> None:
        if not self.is_ours:
            os.chown(path, self.uid, self.gid)


def server_account() -> Account:
    if os.geteuid() != 0:
        return Account(os.geteuid(), os.getegid())
    # Not "postgres": a superuser of this server could then read the machine's real databases.
    try:
        entry = pwd.getpwnam("nobody")
    except KeyError:
        return Account(_NOBODY, _NOBODY)
    return Account(entry.pw_uid, entry.pw_gid)


def server_cache() -> Path:
    """Where PostgreSQL's programs are kept. Root's own cache is usually closed to the server's user."""
    folder = cache_folder()
    return folder if server_account().can_enter(folder) else platformdirs.site_cache_path("walbridge")
