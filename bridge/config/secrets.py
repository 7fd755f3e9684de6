"""Secrets that come from a file or a command, and so can change while the bridge runs."""

import functools
import logging
import os
import re
import shlex
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from bridge.config.keys import secret_forms
from bridge.config.text import decode, read_properties, read_text
from bridge.errors import ConfigError, Unavailable

log = logging.getLogger(__name__)

_COMMAND_SECONDS = 30
# Read once. A new value in the middle of a run would change hashes, or void signed requests.
_KEYS = ("columns.hash_key", "snapshot.signing_key")


class RenewedSecret(SecretStr, ABC):
    """A secret that `get_secret_value` fetches anew each time. Call that for each connection."""

    def __init__(self, key: str) -> None:
        # Never empty, so that `if secret` holds without a fetch.
        super().__init__(key)
        self._key = key
        self._first: str | None = None

    def get_secret_value(self) -> str:
        text = self._fetch()
        # Blank lines at the end are an editor's. A key keeps their spaces, on which its hashes depend.
        value = text.rstrip("\r\n") if self._key in _KEYS else re.sub(r"[\r\n][ \t\r\n]*\Z", "", text)
        if self._first is None:
            self._first = value
        return value

    def first_value(self) -> str:
        return self.get_secret_value() if self._first is None else self._first

    @abstractmethod
    def _fetch(self) -> str: ...


class SecretFile(RenewedSecret):
    """`<key>_file`. While the file is missing or empty, as in the middle of a rewrite, its last text serves."""

    def __init__(self, key: str, file: Path, entry: str | None = None) -> None:
        """With `entry`, the file is Java's .properties, and the secret is that property."""
        super().__init__(key)
        self._file, self._entry = file, entry
        self._text = self._read()

    def __len__(self) -> int:
        return len(self.get_secret_value())

    def _fetch(self) -> str:
        # A pipe, such as a shell's <(...), can be read only once.
        if os.path.isfile(self._file):
            try:
                self._text = self._read() or self._text
            except ConfigError as error:
                log.warning("using the last value of a secret", extra={"why": error.cause})
        return self._text

    def _read(self) -> str:
        try:
            text = read_text(self._file) if self._entry is None else read_properties(self._file)[self._entry]
            return _without_nul(text)
        except KeyError:
            raise ConfigError(
                f"{self._key}_file ({self._file}) has no property {self._entry}.", "Correct its `property`."
            ) from None
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise ConfigError(
                f"Cannot read {self._key}_file ({self._file}): {reason}.",
                "Check the path and its permissions.",
            ) from None


class DeferredSecretFile(RenewedSecret):
    """A `SecretFile` that is first read when it is needed, so that commands which never need it run without."""

    def __init__(self, key: str, file: Path) -> None:
        super().__init__(key)
        self._open = functools.cache(lambda: SecretFile(key, file))

    def _fetch(self) -> str:
        return self._open().get_secret_value()


class SecretCommand(RenewedSecret):
    """`<key>_command`. Its arguments and its errors may hold secrets, so messages name only the program."""

    def __init__(self, key: str, command: object, folder: Path) -> None:
        super().__init__(key)
        self._folder = folder
        self._arguments = _arguments(key, command)

    def _fetch(self) -> str:
        name = f"{self._key}_command ({self._arguments[0][:100]})"
        try:
            done = subprocess.run(
                self._arguments,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=_COMMAND_SECONDS,
                check=True,
            )
            if (text := _without_nul(decode(done.stdout))).strip():
                return text
            problem = "printed nothing"
        except OSError as error:
            raise ConfigError(
                f"Cannot run {name}: {error.strerror}.", "Name a program. No shell runs the command."
            ) from None
        except subprocess.CalledProcessError as error:
            problem = f"ended with status {error.returncode}"
        except subprocess.TimeoutExpired:
            problem = f"did not finish in {_COMMAND_SECONDS} s"
        except ValueError:
            problem = "printed something that is not text"
        raise Unavailable(f"{name} {problem}.", "Run it by hand, as this user, to see why.")


def resolve_secret(table: dict[str, Any], section: str, key: str, folder: Path) -> None:
    """Replaces `<key>_file` or `<key>_command` in a section's `table` with `key`."""
    given = [form for form in secret_forms(key) if form in table]
    if len(given) > 1:
        raise ConfigError(f"Both {section}.{given[0]} and {section}.{given[1]} are set.", "Keep one.")
    if given in ([], [key]):
        return
    name, source = f"{section}.{key}", table.pop(given[0])
    secret: RenewedSecret
    if given[0] == f"{key}_command":
        secret = SecretCommand(name, source, folder)
    elif isinstance(source, dict):
        if source.keys() != {"path", "property"}:
            raise ConfigError(
                f"{name}_file is wrong.", 'Write a path, or { path = "...", property = "..." }.'
            )
        secret = SecretFile(name, folder / os.path.expanduser(str(source["path"])), str(source["property"]))
    else:
        secret = SecretFile(name, folder / os.path.expanduser(str(source)))
        _warn_if_odd(name, secret.first_value())
    table[key] = secret.first_value() if name in _KEYS else secret


def resolve_secret_entries(entries: dict[str, Any], table: str, folder: Path) -> None:
    """Replaces each `<name>_file` or `<name>_command` in a table of properties with `name`."""
    for form in [name for name in entries if name.endswith(("_file", "_command"))]:
        name, source = form.rpartition("_")[0], entries.pop(form)
        if name in entries:
            raise ConfigError(f"{table}.{name} is set in two forms.", "Keep one.")
        if form.endswith("_file"):
            entries[name] = DeferredSecretFile(f"{table}.{name}", folder / os.path.expanduser(str(source)))
        else:
            entries[name] = SecretCommand(f"{table}.{name}", source, folder)


def _warn_if_odd(name: str, value: str) -> None:
    # Logging is not set up yet, so the message has to say everything.
    if not value:
        log.warning("%s_file is empty.", name)
    elif value != value.strip():
        log.warning("%s_file starts or ends with white space, which counts as part of the secret.", name)


def _arguments(key: str, command: object) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError:
        words = None
    if not (isinstance(words, list) and words and all(isinstance(x, str) and "\0" not in x for x in words)):
        raise ConfigError(
            f"{key}_command is not a command.",
            'Write a program and its arguments: ["cat", "a file"], or as text with balanced quotes.',
        )
    return [os.path.expanduser(words[0]), *words[1:]]


def _without_nul(text: str) -> str:
    """C libraries would cut the secret short there."""
    if "\0" in text:
        raise ValueError
    return text
