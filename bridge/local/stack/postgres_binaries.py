"""Finds or fetches PostgreSQL's programs."""

import functools
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bridge.errors import SetupError
from bridge.local.downloads import conda
from bridge.local.downloads.cache import fill_once, say
from bridge.local.stack import debian
from bridge.local.stack.account import server_account, server_cache

DEFAULT_VERSION = 15
CONDA_RELEASES = {14: "14.23", 15: "15.18", 16: "16.14", 17: "17.10", 18: "18.6"}


@dataclass(frozen=True)
class Binaries:
    """One installation of PostgreSQL's programs."""

    bin: Path
    version: int
    has_pglogical: bool = False
    library_folders: tuple[Path, ...] = ()

    @property
    def environment(self) -> dict[str, str]:
        """For running the programs. The user's PG* variables are about another server, and are left out."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        if self.library_folders:
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, self.library_folders))
        return environment


def find_binaries(version: int | None = None) -> Binaries:
    """With pglogical if it can be had for `version`. With no version, any that has pglogical will do."""
    if version in (None, DEFAULT_VERSION):
        binaries = _with_pglogical()
        if binaries and version in (None, binaries.version):
            return binaries
    return from_conda(version or DEFAULT_VERSION)


def from_conda(version: int, *extensions: str) -> Binaries:
    if version not in CONDA_RELEASES:
        raise SetupError(
            f"The local stack has no PostgreSQL {version}.",
            f"Choose a version from {min(CONDA_RELEASES)} to {max(CONDA_RELEASES)}.",
        )
    prefix = conda.environment([f"postgresql={CONDA_RELEASES[version]}", *extensions], server_cache())
    return Binaries(prefix / "bin", version)


@functools.cache
def _with_pglogical() -> Binaries | None:
    if installed := _in_debian_layout(Path("/")) or _on_path():
        return installed
    reason = "It is not installed, and this system has no apt."
    if debian.is_available():
        try:
            return _in_debian_layout(fill_once(server_cache() / "postgresql-pglogical", _unpack))
        except SetupError as error:
            reason = error.cause
    say(f"pglogical cannot be had, so the stack runs on pgoutput. {reason}")
    return None


def _unpack(root: Path) -> None:
    # The distribution's build reads time zones from this fixed place, so a copy in the cache would not do.
    if not Path("/usr/share/zoneinfo/UTC").exists():
        raise SetupError("The distribution's PostgreSQL needs the package tzdata, which is not installed.")
    debian.unpack_postgres(root, DEFAULT_VERSION)
    binaries = _in_debian_layout(root)
    if not binaries or subprocess.call(
        [binaries.bin / "postgres", "--version"], env=binaries.environment, stdout=subprocess.DEVNULL
    ):
        raise SetupError("The distribution's PostgreSQL does not run unless it is installed.")


def _in_debian_layout(root: Path) -> Binaries | None:
    found = {
        int(home.name): home / "bin"
        for home in root.glob("usr/lib/postgresql/[0-9][0-9]")
        if (home / "lib" / "pglogical.so").exists() and (home / "bin" / "initdb").exists()
    }
    if not found:
        return None
    version = DEFAULT_VERSION if DEFAULT_VERSION in found else max(found)
    libraries = () if root == Path("/") else (*root.glob("usr/lib/*-linux-*"), *root.glob("lib/*-linux-*"))
    return Binaries(found[version], version, True, libraries)


def _on_path() -> Binaries | None:
    if not (pg_config := shutil.which("pg_config")):
        return None
    answer = subprocess.run(
        [pg_config, "--bindir", "--pkglibdir", "--version"], capture_output=True, text=True
    )
    if answer.returncode:
        return None
    programs, modules, banner = answer.stdout.splitlines()
    if not any(Path(modules).glob("pglogical.*")) or not Path(programs, "initdb").exists():
        return None
    if not server_account().can_enter(Path(programs)):
        return None
    return Binaries(Path(programs), int(banner.split()[1][:2]), True)
