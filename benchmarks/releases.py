"""An earlier release, built from the repository's history, to be measured beside the present code."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.waiting import Failure
from bridge.local.downloads.cache import cache_folder, fill_once

LAST_RELEASE = "5f12e08"
_ROOT = Path(__file__).parents[1]


def built_release(commit: str) -> Path:
    """A folder in which `python -m bridge` runs that commit, with its compiled transcoder."""
    return fill_once(
        cache_folder() / "releases" / f"{commit}-{sys.implementation.cache_tag}", partial(_build, commit)
    )


def _build(commit: str, folder: Path) -> None:
    archive = subprocess.run(["git", "-C", _ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        raise Failure(
            f"The repository's history lacks {commit}. In a shallow clone, run `git fetch --unshallow`."
        )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], cwd=folder, check=True)
    if not list(folder.glob("bridge/*/_compiled.*.so")):
        raise Failure(f"The transcoder of {commit} could not be compiled, so a comparison would be unfair.")
