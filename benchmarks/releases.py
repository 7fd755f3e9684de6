"""Revisions from the repository's history, built to be measured beside the present code."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.waiting import Failure
from bridge.local.downloads.cache import cache_folder, fill_once

LAST_RELEASE = "5f12e08"
_ROOT = Path(__file__).parents[1]


def contestant_at(revision: str) -> str:
    """The contestant's name for a commit, a tag, a branch or anything else that git knows."""
    found = _git("rev-parse", "--short=7", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if found.returncode:
        raise Failure(_unknown(repr(revision)))
    return f"walbridge-{found.stdout.decode().strip()}"


def commit_of(contestant: str) -> str | None:
    """None for the present code, and for other programs."""
    found = re.fullmatch(r"walbridge-([0-9a-f]{7,})", contestant)
    return found[1] if found else None


def present_revision() -> str:
    """The last commit that changed the bridge, with `+` if it has been edited since."""
    commit = _git("log", "-1", "--abbrev=7", "--format=%h", "--", "bridge").stdout.decode().strip()
    is_edited = _git("diff", "--quiet", "HEAD", "--", "bridge").returncode
    return commit + "+" * bool(is_edited) if commit else "unknown"


def built_release(commit: str) -> Path:
    """A folder in which `python -m bridge` runs that commit, with its compiled transcoder."""
    return fill_once(
        cache_folder() / "releases" / f"{commit}-{sys.implementation.cache_tag}", partial(_build, commit)
    )


def _build(commit: str, folder: Path) -> None:
    archive = _git("archive", commit)
    if archive.returncode:
        raise Failure(_unknown(commit))
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], cwd=folder, check=False)
    if not list(folder.glob("bridge/*/_compiled.*.so")):
        raise Failure(f"The transcoder of {commit} could not be compiled, so a comparison would be unfair.")


def _unknown(revision: str) -> str:
    return f"The repository's history lacks {revision}. In a shallow clone, run `git fetch --unshallow`."


def _git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", "-C", _ROOT, *arguments], capture_output=True)
