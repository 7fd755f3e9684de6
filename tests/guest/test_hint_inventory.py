"""Every message that tells the user to run something has a test that runs it."""

import re
import shlex

import pytest
import typer

from bridge.cli.app import app
from tests.guest.inventory import all_messages, unnamed, words_in_tests
from tests.support.bridge import ROOT

# Their text is no remedy: the demo's narration, and the installation script, which is run whole.
NO_HINTS_IN = ("bridge/local/demo/", "bridge/postgres/installation.py:", "bridge/runtime/config_template.py:")
# Words of the messages that no test follows, and why.
NOT_FOLLOWED = {
    "Made by `walbridge stack up`": "It labels a folder.",
    "The mirror needs {}, and there is": "It would change the Python that runs the tests.",
    "PySpark is not installed": "It would change the Python that runs the tests.",
    "and walbridge has jars for Spark": "It would change the Python that runs the tests.",
    "which this installation leaves out": "It would change the Python that runs the tests.",
    "No suitable Java is installed": "It takes root, and changes the machine.",
    "so the mirror would download one": "It takes root, and changes the machine.",
    "needs AWS's libraries": "It would change the Python that runs the tests.",
    "which is part of the message key": "Such a message key is refused earlier, so no real server provokes it.",
    "does not survive a failover": "It is for a later day. tests/faults follows the hint that a failover gives.",
    "these tables wait for": "A log line with no table in its command. The hint of `verify` for them is followed.",
}


@pytest.fixture(scope="module")
def messages():
    return all_messages(ROOT / "bridge")


def test_each_hint_with_sql_or_a_command_is_followed_by_a_test(messages):
    hints = [one for one in messages if one.has_steps and not one.place.startswith(NO_HINTS_IN)]
    untested = unnamed(hints, words_in_tests(ROOT / "tests") | set(NOT_FOLLOWED))
    listing = "\n".join(f"{one.place}: {one.text!r}" for one in untested)
    assert not untested, f"Provoke each of these, and follow it with tests.support.hints.Hint:\n{listing}"
    assert [words for words in NOT_FOLLOWED if not any(words in hint.text for hint in hints)] == []


def test_each_command_in_a_message_exists_with_its_flags(messages):
    lines = {line for one in messages for line in re.findall(r"`walbridge ([^`]+)`", one.text)}
    assert "rebuild" in lines
    for line in lines:
        command = typer.main.get_command(app)
        words = shlex.split(line)
        while hasattr(command, "commands") and words:
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize(
    ("source", "is_hint"),
    [
        ('raise SetupError("It is locked.", f"Run ALTER TABLE {table} SET LOGGED;")', True),
        ('raise SetupError("It is locked.", "Then run `walbridge rebuild`.")', True),
        ('steps = [f"GRANT {owner} TO {role};"]', True),
        ('REMEDIES = {"sign": "Have a superuser GRANT pg_monitor to it."}', True),
        ('connection.execute(f"ALTER TABLE {table} SET LOGGED")', False),
        ('raise SetupError("It is locked.", "See `walbridge status`.")', False),
    ],
)
def test_a_new_hint_is_noticed_and_cannot_pass_on_an_old_ones_words(tmp_path, source, is_hint):
    old = 'raise SetupError("It is locked. Or gone.", "Run `walbridge init`.")'
    (tmp_path / "module.py").write_text(f"def check():\n    {old}\n    if True:\n        {source}\n")
    hints = [one for one in all_messages(tmp_path) if one.has_steps]
    untested = unnamed(hints, {"It is locked", "Or gone"})
    assert [one.place.rpartition(":")[2] for one in untested] == ["4"] * is_hint
