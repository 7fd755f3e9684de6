"""The folder that keeps downloads between runs."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from bridge.errors import SetupError


def cache_folder() -> Path:
    return Path(os.environ.get("WALBRIDGE_CACHE_DIR") or platformdirs.user_cache_dir("walbridge")).absolute()


def say(message: str) -> None:
    """Report progress on stderr, which leaves stdout to results."""
    print(message, file=sys.stderr, flush=True)


def lock_for(path: Path) -> FileLock:
    """The lock that lets one process at a time fill `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock_file = path.with_name(f"{path.name}.lock")
        lock_file.touch()
    except OSError as error:
        raise SetupError(
            f"Cannot write to the download cache {path.parent}: {error.strerror}.",
            "Set WALBRIDGE_CACHE_DIR to a folder that you can write to.",
        ) from None
    return FileLock(lock_file)


def is_filled(folder: Path) -> bool:
    return (folder / ".complete").exists()


def fill_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Have `fill` make `folder`, unless an earlier call finished doing so."""
    if is_filled(folder):
        return folder
    # PostgreSQL may run from here as another user, whatever this user's umask.
    umask = os.umask(0o022)
    try:
        with lock_for(folder):
            if not is_filled(folder):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                (folder / ".complete").touch()
    finally:
        os.umask(umask)
    return folder
