"""Secrets from files and commands."""

import os
import traceback

import pytest

from bridge.config import load_config, secrets
from bridge.credentials import rotation
from bridge.errors import ConfigError, LoginRefused, SetupError, Unavailable

SECRET = "hunter2"


@pytest.fixture
def load(tmp_path):
    def load(postgres: str = "", kafka: str = "", more: str = "", **environment: str):
        file = tmp_path / "walbridge.toml"
        file.write_text(
            f"name = 'shop'\n[postgres]\ndsn = 'host=db'\n{postgres}\n"
            f"[kafka]\nbootstrap_servers = 'k:1'\n{kafka}\n[registry]\nurl = 'http://r'\n{more}"
        )
        return load_config(file, environment)

    (tmp_path / "secret").write_text("first\n")
    return load


def test_passwords_follow_their_file_or_command_and_keys_do_not(load, tmp_path):
    config = load(
        "password_file = 'secret'",
        "sasl_password_command = 'cat secret'",
        "[columns]\nhash_key_file = 'secret'\n[snapshot]\nsigning_key_command = ['cat', 'secret']",
    )
    (tmp_path / "secret").write_text(f"{SECRET} \r\n  \n")
    assert config.postgres.password.get_secret_value() == f"{SECRET} "
    assert config.kafka.client_properties()["sasl.password"] == f"{SECRET} "
    assert config.columns.hash_key.get_secret_value() == "first"
    assert config.snapshot.signing_key.get_secret_value() == "first"
    assert SECRET not in f"{config} {config!r} {config.model_dump_json()}"


def test_a_file_that_is_being_rewritten_keeps_its_last_value(load, tmp_path):
    password = load("password_file = 'secret'").postgres.password
    (tmp_path / "secret").write_text("")
    assert password.get_secret_value() == "first"
    (tmp_path / "secret").unlink()
    assert password.get_secret_value() == "first"


def test_a_password_may_be_one_property_of_a_file(load, tmp_path):
    (tmp_path / "secret").write_text(f"user=a\npassword = {SECRET}\n")
    config = load("password_file = { path = 'secret', property = 'password' }")
    assert config.postgres.password.get_secret_value() == SECRET
    with pytest.raises(ConfigError, match="has no property other"):
        load("password_file = { path = 'secret', property = 'other' }")


def test_a_pipe_is_read_once(load):
    reader, writer = os.pipe()
    os.write(writer, b"piped")
    os.close(writer)
    password = load(f"password_file = '/dev/fd/{reader}'").postgres.password
    assert [password.get_secret_value() for _ in range(2)] == ["piped", "piped"]
    os.close(reader)


@pytest.mark.parametrize(("text", "warning"), [("\n", "is empty"), (f"{SECRET} \n", "white space")])
def test_a_file_that_is_likely_a_mistake_is_pointed_out(load, tmp_path, caplog, text, warning):
    (tmp_path / "secret").write_text(text)
    assert bool(load("password_file = 'secret'").postgres.password) == bool(text.strip())
    assert warning in caplog.text and SECRET not in caplog.text


@pytest.mark.parametrize(
    ("command", "kind", "message"),
    [
        (f"sh -c 'echo {SECRET}; echo {SECRET} >&2; exit 3'", Unavailable, r"\(sh\) ended with status 3"),
        ("echo", Unavailable, "printed nothing"),
        (r"printf 'abcd\377'", Unavailable, "not text"),
        ("sleep 60", Unavailable, "did not finish"),
        (f"./absent {SECRET}", ConfigError, r"Cannot run postgres\.password_command.*No such file"),
    ],
)
def test_a_command_fails_only_when_it_is_needed_and_gives_nothing_away(
    load, monkeypatch, command, kind, message
):
    if "sleep" in command:
        monkeypatch.setattr(secrets, "_COMMAND_SECONDS", 0.05)
    config = load("password = 'replaced'", WALBRIDGE_POSTGRES__PASSWORD_COMMAND=command)
    with pytest.raises(kind, match=message) as raised:
        config.postgres.password.get_secret_value()
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"postgres": "password_command = []"}, "is not a command"),
        ({"postgres": "password_command = ['echo', 1]"}, "is not a command"),
        ({"postgres": 'password_command = "echo \'a"'}, "is not a command"),
        ({"postgres": "password_command = 'true'\npassword_file = 'secret'"}, "Both postgres.password_file"),
        ({"WALBRIDGE_REGISTRY__TOKEN_FILE": "secret", "WALBRIDGE_REGISTRY__TOKEN_COMMAND": "true"}, "Both"),
        ({"postgres": "pasword_command = 'true'"}, "Did you mean postgres.password_command"),
        ({"postgres": "aws_iam = true\npassword = 'p'"}, "set only one"),
        ({"kafka": "aws_iam = true\nproperties.sasl.mechanisms = 'PLAIN'"}, "leave out"),
        ({"kafka": "aws_iam = true\nproperties.security.protocol = 'ssl'"}, "leave out"),
    ],
)
def test_mistakes_are_named(load, settings, message):
    with pytest.raises(ConfigError, match=message):
        load(**settings)


def test_only_a_login_that_can_change_is_tried_again_and_not_for_ever(load, monkeypatch):
    grace = rotation.RotationGrace(load("password_file = 'secret'", "sasl_password = 'fixed'"))

    def covered_at(second: float, error: Exception) -> bool:
        with monkeypatch.context() as patched:
            patched.setattr(rotation.time, "monotonic", lambda: second)
            return grace.covers(error)

    refused = LoginRefused("no")
    assert not covered_at(0, LoginRefused("no", section="kafka"))
    assert not covered_at(0, SetupError("no"))
    assert [covered_at(second, refused) for second in (0, 100, 200, 299, 301)] == [True] * 4 + [False]
    assert covered_at(5000, refused)
