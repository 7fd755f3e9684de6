"""Unpacks PostgreSQL and pglogical from the user's own apt sources, without installing anything."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bridge.errors import SetupError
from bridge.local.downloads.cache import say

# Lists and downloads go to a scratch folder, and the hooks that would touch the system are removed.
_APT_CONFIG = """
Dir::State::Lists "{scratch}/lists";
Dir::Cache "{scratch}/cache";
Debug::NoLocking "true";
Acquire::Languages "none";
Acquire::Retries "2";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
#clear AptCli::Hooks;
"""
# The C library must stay the system's; the rest serve only the JIT compiler and packaging scripts.
_UNWANTED = re.compile(r"libc6|libc-|libllvm|libz3|libperl|.*-dev$|.*-perl$")


def is_available() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg-deb"))


@contextlib.contextmanager
def private_apt(parent: Path) -> Iterator[tuple[Callable[..., str], Path]]:
    """Yield `apt(program, *arguments) -> stdout`, with fresh lists of its own, and its download folder."""
    with tempfile.TemporaryDirectory(prefix="apt-", dir=parent) as name:
        scratch = Path(name)
        scratch.chmod(0o755)  # under root, apt downloads as a user of its own
        for folder in ("lists/partial", "cache/archives/partial"):
            (scratch / folder).mkdir(parents=True)
        (scratch / "apt.conf").write_text(_APT_CONFIG.format(scratch=scratch))

        def apt(program: str, *arguments: str, check: bool = True) -> str:
            return _run([program, "-c", str(scratch / "apt.conf"), *arguments], scratch, check)

        # One dead source among several does no harm; if they all are, a search finds nothing.
        apt("apt-get", "update", check=False)
        yield apt, scratch


def unpack_postgres(root: Path, preferred: int) -> None:
    """Unpack the server, its clients, pglogical and any libraries that the system lacks under `root`."""
    say("Fetching PostgreSQL and pglogical with apt, into the cache (nothing is installed)")
    with private_apt(root.parent) as (apt, scratch):
        listed = apt("apt-cache", "pkgnames", "postgresql-")
        majors = [int(each) for each in re.findall(r"^postgresql-(\d+)-pglogical$", listed, re.MULTILINE)]
        if not majors:
            raise SetupError("apt's sources are out of reach, or have no pglogical package.")
        major = preferred if preferred in majors else max(majors)
        packages = [f"postgresql-{major}", f"postgresql-client-{major}", f"postgresql-{major}-pglogical"]
        plan = apt("apt-get", "install", "--simulate", "--no-install-recommends", *packages)
        libraries = {"libpq5", *re.findall(r"^Inst (z?lib\S+)", plan, re.MULTILINE)}
        packages += sorted(each for each in libraries if not _UNWANTED.match(each))
        say(f"  {' '.join(packages)}")
        # apt checks each file against the checksum in the signed index.
        apt("apt-get", "download", *packages)
        for archive in scratch.glob("*.deb"):
            _run(["dpkg-deb", "--extract", str(archive), str(root)], scratch)


def _run(command: list[str], folder: Path, check: bool = True) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if check and done.returncode:
        lines = done.stderr.strip().splitlines() or ["no message"]
        raise SetupError(f"{command[0]} failed: {next((x for x in lines if x.startswith('E:')), lines[-1])}")
    return done.stdout
