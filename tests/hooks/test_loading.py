"""A hook is found beside the configuration, and what is wrong with it is said before anything connects."""

import email
import sys

import pytest

from bridge.config import load_config
from bridge.config.transform import load_hook
from bridge.errors import ConfigError
from bridge.runtime.admin import initialize
from bridge.runtime.doctor import hooks
from bridge.runtime.process import ProcessState
from bridge.runtime.run import run_bridge

CONFIG = """
name = "shop"
postgres.dsn = "host=127.0.0.1 port=1"
kafka.bootstrap_servers = "127.0.0.1:1"
registry.url = "http://127.0.0.1:1"
format.transform = "email:first"
[[outputs]]
name = "other"
topic = "other.{table}"
transform = "rules.more:second"
"""


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_modules_beside_the_file_win_and_hide_nothing(tmp_path):
    files = {
        "walbridge.toml": CONFIG,
        "email.py": "import email.utils, shop_limits\ndef first(change): return shop_limits.MOST",
        "shop_limits.py": "MOST = 3",
        "rules/more.py": "from . import names\nsecond = lambda change, name=names.NAME: name",
        "rules/names.py": "NAME = 'tea'",
    }
    write(tmp_path, files)
    config = load_config(tmp_path / "walbridge.toml", {})
    assert [load_hook(one.transform, one.transform_folder)(None) for one in config.all_outputs] == [3, "tea"]
    assert sys.modules["email"] is email
    assert [finding.level for finding in hooks.examine(config)] == ["ok", "ok"]
    assert load_hook("copy:copy", tmp_path).__module__ == "copy"


@pytest.mark.parametrize(
    ("transform", "source", "said"),
    [
        ("absent:f", "", "absent.py, and no such module is installed"),
        ("mine.py:f", "", "Leave out `.py`"),
        (
            "mine:f",
            "def g(change): pass",
            "has no function f.\nDefine it, or name one of these in `transform`: g.",
        ),
        ("mine:f", "\ndef f(change:\n", "SyntaxError at {}, line 2"),
        (
            "mine:f",
            "\n\nimport no_such_package",
            "at {}, line 3: No module named 'no_such_package'.\nInstall",
        ),
        ("mine:f", "import json\njson.loads('')", "JSONDecodeError at {}, line 2"),
        ("mine:f", "raise SystemExit(0)", "SystemExit at {}, line 1"),
        ("mine:f", "import asyncio\nraise asyncio.CancelledError", "CancelledError at {}, line 2"),
        ("mine:f", "def f(key, value): pass", "function of one argument"),
        ("mine:f", "async def f(change): pass", "plain function"),
    ],
)
def test_a_hook_that_cannot_be_loaded(tmp_path, transform, source, said):
    write(tmp_path, {"mine.py": source})
    with pytest.raises(ConfigError) as raised:
        load_hook(transform, tmp_path)
    assert said.format(tmp_path / "mine.py") in str(raised.value)


def test_run_init_and_doctor_say_so_before_they_need_a_server(tmp_path):
    write(tmp_path, {"walbridge.toml": CONFIG, "email.py": "def first(change): pass"})
    config = load_config(tmp_path / "walbridge.toml", {})
    for start in (lambda: run_bridge(config, ProcessState()), lambda: initialize(config)):
        with pytest.raises(ConfigError, match=r"rules/more\.py"):
            start()
    assert [finding.level for finding in hooks.examine(config)] == ["ok", "failed"]
