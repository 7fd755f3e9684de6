"""Fuzzes walbridge's own parsers. Exits with 1 at the first finding, and saves its input."""

import argparse
import hashlib
import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from tests.fuzz import seeds
from tests.fuzz.inputs import Input

ROOT = Path(__file__).parents[2]
TARGETS = ("parsers", "compiled")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--target", choices=TARGETS, help="default: both, one after the other")
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--dir", type=Path, default=ROOT / "build" / "fuzz", help="keeps corpus and findings")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run only this saved input")
    arguments = parser.parse_args()
    targets = [arguments.target] if arguments.target else TARGETS
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    if find_spec("atheris") is None:
        parser.error("atheris is missing: pip install -e '.[dev,fuzz]'")
    if "compiled" in targets and shutil.which("clang") is None:
        parser.error("the compiled target needs clang, for its sanitizers and coverage")

    for target in targets:
        folder = arguments.dir.resolve() / target
        (folder / "corpus").mkdir(parents=True, exist_ok=True)
        environment = _prepare_parsers(folder) if target == "parsers" else _prepare_compiled(folder)
        command = [
            *(sys.executable, "-m", "tests.fuzz.worker", target, folder),
            f"-max_total_time={arguments.seconds}",
            f"-artifact_prefix={folder}/",
            *("-max_len=1024", "-timeout=10", "-print_final_stats=1"),
            arguments.replay.resolve() if arguments.replay else folder / "corpus",
        ]
        if subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=False).returncode:
            return 1
    return 0


def _prepare_parsers(folder: Path) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        types, values = seeds.server_value_seeds(Path(scratch))
    (folder / "types.pickle").write_bytes(pickle.dumps(types))
    _save(folder, [*values, *seeds.message_seeds()])
    return {}


def _prepare_compiled(folder: Path) -> dict[str, str]:
    import atheris

    source, module = folder / "_compiled.c", folder / f"_compiled{sysconfig.get_config_var('EXT_SUFFIX')}"
    subprocess.run(
        [sys.executable, "-m", "cython", ROOT / "bridge/records/_compiled.pyx", "-o", source], check=True
    )
    checks = ["-fsanitize=address,undefined,fuzzer-no-link", "-fno-sanitize-recover=all"]
    # Cython's own argument parsing adds 0 to a null pointer.
    checks.append("-fno-sanitize=pointer-overflow")
    include = sysconfig.get_path("include")
    subprocess.run(
        ["clang", "-O1", "-g", "-shared", "-fPIC", *checks, "-I", include, source, "-o", module], check=True
    )
    _save(folder, [*seeds.compiled_value_seeds(), *seeds.message_seeds()])
    return {
        "LD_PRELOAD": str(Path(atheris.path()) / "asan_with_fuzzer.so"),
        # CPython leaves much of its memory to the operating system at exit, and it allocates
        # so often that recording a stack each time would take much of the run.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16",
        # Python's own allocator would hide the bounds of small objects.
        "PYTHONMALLOC": "malloc",
    }


def _save(folder: Path, inputs: Iterable[Input]) -> None:
    for data in map(Input.to_bytes, inputs):
        (folder / "corpus" / hashlib.sha1(data).hexdigest()).write_bytes(data)


if __name__ == "__main__":
    sys.exit(main())
