"""Earlier releases, taken from the repository's history and run by the present interpreter."""

import contextlib
import functools
import importlib
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bridge.local.downloads.cache import cache_folder, fill_once
from tests.support.bridge import ROOT

# It writes format 1 of everything: commit and catalog records, the objects in PostgreSQL, and the mirror.
FIRST = "5f12e08"


@dataclass(frozen=True)
class Release:
    """Runs with a test bridge's configuration file, which must hold no key that the release lacks."""

    folder: Path

    def init(self, bridge):
        self.cli(bridge, "init")

    def catch_up(self, bridge):
        self.cli(bridge, "run", "--until-caught-up")

    def cli(self, bridge, *arguments, expect=0):
        return self.python("-m", "bridge", *arguments, "-c", bridge.config_file, expect=expect)

    def python(self, *arguments, expect=0, stdin=""):
        """Runs Python so that `import bridge` finds this release."""
        done = subprocess.run(
            [sys.executable, *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.folder)},
        )
        assert done.returncode == expect, done.stdout + done.stderr
        return done


@functools.cache
def release(commit=FIRST):
    """Nothing is compiled, so the release uses its Python transcoder."""
    return Release(fill_once(cache_folder() / "releases" / commit, functools.partial(_unpack, commit)))


@contextlib.contextmanager
def imported(earlier):
    """Yields a function that imports the release's modules into this process, where they can share its JVM."""

    def take_modules():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] == "bridge"}

    def import_module(name):
        module = importlib.import_module(name)
        assert Path(module.__file__).is_relative_to(earlier.folder)
        return module

    present = take_modules()
    sys.path.insert(0, str(earlier.folder))
    try:
        yield import_module
    finally:
        sys.path.remove(str(earlier.folder))
        take_modules()
        sys.modules.update(present)


def _unpack(commit, folder):
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "bridge", "schemas"], capture_output=True)
    assert archive.returncode == 0, (
        f"This test needs commit {commit} from the repository's history. "
        f"In a shallow clone, run `git fetch --unshallow`. Git said: {archive.stderr.decode()}"
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
