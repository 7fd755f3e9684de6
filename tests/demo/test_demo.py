import io
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import httpx
import psutil
import pytest
from rich.console import Console
from typer.testing import CliRunner

from bridge.cli.app import app
from bridge.local.demo.screen import Screen
from tests.support.bridge import ROOT, Process
from tests.support.waiting import wait_for


class Demo(Process):
    """With a temporary folder of its own, and variables that would lead it to another database."""

    def __init__(self, folder: Path) -> None:
        self.temporary = folder / "temporary files"
        self.temporary.mkdir()
        self.family: set[psutil.Process] = set()
        misleading = {"WALBRIDGE_POSTGRES__DSN": f"host={folder}", "PGSSLMODE": "require"}
        environment = {
            "TMPDIR": str(self.temporary),
            "PYTHONPATH": str(ROOT),
            "PYTHONUTF8": "1",
            **misleading,
        }
        super().__init__(
            [sys.executable, "-m", "bridge", "demo", "--keep"], folder / "output", os.environ | environment
        )

    def note_family(self) -> set[str]:
        """Returns the names of the processes that it has started so far."""
        try:
            children = psutil.Process(self.popen.pid).children(recursive=True)
            self.family.update(children)
            return {child.name() for child in children}
        except psutil.NoSuchProcess:
            return set()

    def finish(self) -> int:
        wait_for(
            lambda: self.note_family() is not None and not self.running, lambda: self.output, 540, pause=1
        )
        wait_for(lambda: not any(map(_is_alive, self.family)), "the demo's processes to end", 10)
        assert list(self.temporary.iterdir()) == []
        assert "Traceback" not in self.output, self.output
        return self.popen.returncode


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def demo(tmp_path: Path) -> Iterator[Demo]:
    running = Demo(tmp_path)
    yield running
    running.popen.terminate()
    running.popen.wait()


def try_what_it_offers(demo: Demo) -> None:
    address, enter, *commands = re.findall(r"^ {5}(\S.*)", demo.output.partition("keeps trading")[2], re.M)
    assert "<title>" in httpx.get(address, trust_env=False, timeout=60).text

    def run(words: str, more: str = "") -> str:
        (command,) = (line for line in commands if f" {words}" in line)
        done = subprocess.run(f"{enter} && {command} {more}", shell=True, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    # `sql` and `verify` would each start a JVM. tests/spark has them.
    assert "public.orders" in run("status")
    run("stack psql")
    wait_for(lambda: "note=null" in run("tail", "--no-follow"), "an order with the new column", pause=1)
    (orders,) = demo.temporary.glob("*/stack/warehouse/shop_public/orders/metadata")
    wait_for(
        lambda: any('"note"' in file.read_text() for file in orders.glob("v*.metadata.json")),
        lambda: f"the new column in Iceberg after:\n{demo.output}",
        300,
        pause=1,
    )
    assert "has stopped" not in demo.output
    run("stack psql", '-c "ALTER TABLE tills ADD CHECK (false) NOT VALID"')
    demo.wait_for_output("The shop has stopped")


def test_the_demo_passes_its_checks_keeps_running_and_cleans_up(demo: Demo) -> None:
    wait_for(lambda: "Ctrl-C here" in demo.output or not demo.running, lambda: demo.output, 540, pause=1)
    assert "All 7 checks passed" in demo.output
    try_what_it_offers(demo)
    demo.note_family()
    demo.signal(signal.SIGINT)
    assert demo.finish() == 0, demo.output
    assert len(re.findall(r" 1,000,000\.00 *$", demo.output, re.MULTILINE)) >= 3
    assert len(re.findall(r"✓ public\.\w+: equal", demo.output)) == 3


def test_ctrl_c_leaves_nothing(demo: Demo) -> None:
    wait_for(lambda: {"postgres", "java"} <= demo.note_family() or not demo.running, lambda: demo.output, 300)
    demo.signal(signal.SIGINT)
    assert demo.finish() == 130, demo.output


def test_a_failed_check_fails_the_command(monkeypatch: pytest.MonkeyPatch) -> None:
    def story(screen: Screen, **_: object) -> None:
        screen.check(True, "one")
        screen.check(False, "another")
        screen.ending()

    monkeypatch.setattr("bridge.local.demo.story.run_demo", story)
    monkeypatch.setattr("bridge.monitoring.logs.configure_logging", lambda _: None)
    monkeypatch.setattr("logging.disable", lambda: None)
    result = CliRunner().invoke(app, ["demo"])
    assert (result.exit_code, "1 of 2 checks failed" in result.output) == (1, True)


def test_a_terminal_without_unicode() -> None:
    output = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    screen = Screen(Console(file=output))
    with screen.act("Act"):
        screen.table(("name", "figure"), [("a", "1")])
        screen.check(False, "claim")
    assert b"FAILED claim" in output.buffer.getvalue()


def test_without_pyspark_it_says_what_to_install() -> None:
    program = "import sys; sys.modules['pyspark'] = None; from bridge.cli.app import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done.stderr
    assert "pip install 'walbridge[spark]'" in done.stderr
