"""docs/tutorial.md, block by block, on a stack of its own. Each block must print what the page shows."""

import contextlib
import io
import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from pyspark.sql import SparkSession
from structlog.testing import capture_logs
from typer.testing import CliRunner

from bridge.cli.app import app
from bridge.local.stack import Stack
from tests.support.bridge import ROOT, Process
from tests.support.waiting import wait_for

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"```(sh|python)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
# Times, positions, ports and the password.
VARYING = re.compile(r"\d\d:\d\d:[\d.]+|\b0/[0-9A-F]+|(?<=127\.0\.0\.1:)\d+|(?<=port=)\d+|(?<=password=)\w+")
NEEDS_SPARK = ("python ", "walbridge mirror", "walbridge sql", "walbridge verify")


class Reader:
    """Types into two terminals. Its clone has this installation as `.venv`, so `scripts/setup` has nothing to do."""

    def __init__(self, clone: Path) -> None:
        self.clone = self.folder = clone
        self.second_terminal: Process | None = None
        files = {
            "scripts/setup": f'#!/bin/sh\ngrep -q "^$1 = " {shlex.quote(str(ROOT / "pyproject.toml"))}\n',
            ".venv/bin/activate": f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH\n",
        }
        for name, text in files.items():
            (clone / name).parent.mkdir(parents=True)
            (clone / name).write_text(text)
            (clone / name).chmod(0o755)

    def type(self, commands: str) -> str:
        if commands.endswith("walbridge run\n"):
            # With `exec`, a signal reaches the bridge as Ctrl-C would.
            script = f"cd {shlex.quote(str(self.clone))}\n" + commands.replace("walbridge", "exec walbridge")
            self.second_terminal = Process(["bash", "-ec", script], self.clone / "bridge.log", os.environ)
            return self.second_terminal.wait_for_output("streaming").output
        if commands.startswith(NEEDS_SPARK):
            return "".join(self._on_shared_spark(shlex.split(line)) for line in commands.splitlines())
        script = f"source {shlex.quote(str(self.clone))}/.venv/bin/activate\n{commands}pwd"
        done = subprocess.run(["bash", "-ec", script], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0 and "ERROR" not in done.stderr, commands + done.stderr
        printed, _, folder = done.stdout.rstrip().rpartition("\n")
        self.folder = Path(folder)
        return printed

    def _on_shared_spark(self, words: list[str]) -> str:
        """In this process, which saves starting four JVMs."""
        with contextlib.chdir(self.folder), pytest.MonkeyPatch.context() as patch, capture_logs():
            patch.setattr(SparkSession, "stop", lambda _: None)
            patch.setattr("bridge.monitoring.logs.configure_logging", lambda _: None)
            patch.setattr("signal.signal", lambda *_: None)
            if words[0] == "python":
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    runpy.run_path(words[1], run_name="__main__")
                return printed.getvalue()
            result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout


def lines(text: str) -> list[str]:
    """Sorted, because `tail` keeps only each key's order."""
    return sorted(VARYING.sub("", line).strip() for line in text.splitlines() if line.strip())


def follow(reader: Reader, commands: str, shown: str) -> str:
    if commands.startswith("walbridge tail"):
        # A person types more slowly than the bridge publishes.
        wait_for(lambda: lines(reader.type(commands)) == lines(shown), lambda: reader.type(commands))
        return ""
    printed = reader.type(commands)
    assert not shown or lines(printed) == lines(shown), printed
    return printed


@pytest.mark.usefixtures("spark")
def test_the_tutorial_as_written(tmp_path: Path) -> None:
    reader, printed = Reader(tmp_path), ""
    *blocks, (_, clean_up, _) = BLOCK.findall(PAGE)
    assert sum(bool(shown) for _, _, shown in blocks) == PAGE.count("```text")
    try:
        for language, text, shown in blocks:
            if language == "python":
                (reader.folder / text.split()[1]).write_text(text)
            else:
                printed += follow(reader, text, shown) + "\n"
        console = re.search(r"the console is at (\S+)", printed)[1]
        assert "<title>" in httpx.get(console, trust_env=False, timeout=60).text

        reader.second_terminal.signal(signal.SIGINT)
        assert reader.second_terminal.wait() == 0
        assert "Stopped the stack" in reader.type(clean_up)
        assert not (tmp_path / "tutorial").exists()
    finally:
        if reader.second_terminal:
            reader.second_terminal.kill()
        Stack(tmp_path / "tutorial/stack").down()
