"""Does what a message says, as it is printed.

`Hint("words")` names the one message in the source that has those words, in its cause or its remedy;
{} stands for a value. tests/guest/test_hint_inventory.py fails for a message with SQL or a command that no test
names in this way.
"""

import os
import re
import shlex
import subprocess
from unittest import mock

import psycopg
from typer.testing import CliRunner

from bridge.cli.app import app
from bridge.errors import BridgeError
from bridge.local import downloads
from bridge.local.stack.kafka import QUICK_JVM
from bridge.runtime.doctor import examine

_STEP = re.compile(
    r"""`(?P<command>walbridge\ [^`]+)`
      | (?P<tool>kafka-configs\ .+)
      | (?P<variable>WALBRIDGE_\w+=\w+)
      | (?P<sql>\b(?:ALTER|CREATE|DROP|GRANT|REVOKE|SELECT|REINDEX|VACUUM)\ (?:"[^"]*"|'[^']*'|[^;"'`\n])*;)""",
    re.VERBOSE,
)


class Hint:
    def __init__(self, *words):
        self._words = [".*".join(map(re.escape, some.split("{}"))) for some in words]

    def text_in(self, message):
        """`message` is a text, an error, what `pytest.raises` caught, or a list of them or of findings."""
        texts = [str(getattr(one, "value", one)) for one in (message if type(message) is list else [message])]
        found = [text for text in texts if all(re.search(words, text) for words in self._words)]
        assert len(found) == 1, f"not exactly one message with {self._words} in {texts}"
        return found[0]

    def steps(self, message, *, fill=None, only="", without=None):
        """Its statements and commands, in order. `only` and `without` choose among alternatives."""
        text = self.text_in(message)
        for placeholder, value in (fill or {}).items():
            assert placeholder in text, text
            text = text.replace(placeholder, value)
        steps = [found[found.lastgroup] for found in _STEP.finditer(text)]
        steps = [step for step in steps if only in step and not (without and without in step)]
        assert steps, f"nothing to run in: {text}"
        return steps

    def follow(self, bridge, message, *, dsn=None, **choices):
        """Runs SQL through `dsn`, by default the test's own. Returns what the last command printed."""
        printed = ""
        for step in self.steps(message, **choices):
            if step.startswith("walbridge "):
                printed = walbridge(bridge, step)
                if "--print-sql" in step:
                    _execute(dsn or bridge.dsn, printed)
            elif step.startswith("WALBRIDGE_"):
                printed = walbridge(bridge, "walbridge run", dict([step.split("=")]))
            elif step.startswith("kafka-configs "):
                _kafka_configs(shlex.split(step)[1:])
            else:
                _execute(dsn or bridge.dsn, step)
        return printed


def walbridge(bridge, command, environment=None):
    """A command line, in this process. Questions get a yes, and `run` and `mirror` end once they have caught up."""
    arguments = shlex.split(command)[1:]
    endless = arguments in (["run"], ["mirror"]) or "--refill" in arguments
    arguments += ["--until-caught-up"] * endless + ["-c", str(bridge.config_file)]
    with mock.patch("bridge.monitoring.logs.configure_logging"), mock.patch("signal.signal"):
        result = CliRunner().invoke(app, arguments, input="y\n", env=environment, catch_exceptions=False)
    # `doctor` exits with 1 when it has something to say.
    assert result.exit_code == 0 or arguments[0] == "doctor", result.output
    return result.stdout


def refusal(action):
    """The error that `action` must raise."""
    try:
        action()
    except BridgeError as error:
        return error
    raise AssertionError(f"{action} was not refused")


def findings(bridge, level=None):
    """What `doctor` has against the bridge's set-up, Spark aside."""
    levels = [level] if level else ["warning", "failed"]
    return [
        finding for part, finding in examine(bridge.config) if finding.level in levels and part != "Spark"
    ]


def _execute(dsn, statements):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(statements.encode())


def _kafka_configs(arguments):
    """The class that Kafka's script of that name starts."""
    environment = os.environ | {"CLASSPATH": os.pathsep.join(map(str, downloads.fetch("kafka")))}
    command = [downloads.find_java(), *QUICK_JVM, "org.apache.kafka.tools.ConfigCommand", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
