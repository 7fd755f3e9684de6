"""A connector's settings as they are read, and the report of what became of them."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bridge.config.text import read_properties, read_text
from bridge.errors import ConfigError

# Kafka's ${provider:[path:]key}, and the ${NAME} that scripts fill in before they post a connector.
REFERENCE = re.compile(
    r"\$\{(?:(?P<provider>[^}:]+):(?:(?P<path>[^}]*):)?(?P<key>[^}]*)|(?P<name>[A-Z_][A-Z0-9_]*))\}"
)

# What is still to be filled in: a reference, or the blank of a shell's, Terraform's or Helm's template.
BLANK = re.compile(r"\$\{[^}]*\}|\{\{-?\s*[.A-Za-z_][^}]*\}\}|(?<![\w\\$])\$[A-Z_][A-Z0-9_]+\b(?!\$)")

_UNRESOLVED = "Set that variable or provide that file, or put the value in the connector's file."


class NoCounterpart(Exception):
    """Says why a setting cannot be carried over. Whoever catches it names the setting."""


@dataclass
class Report:
    """Each entry is a setting's name and a sentence about it."""

    refused: dict[str, str] = field(default_factory=dict)
    to_do: dict[str, str] = field(default_factory=dict)
    assumed: dict[str, str] = field(default_factory=dict)
    needless: dict[str, str] = field(default_factory=dict)


class Settings:
    """Remembers which settings were read, so that none is passed over in silence."""

    def __init__(self, values: Mapping[str, str], prefix: str = "", read: set[str] | None = None) -> None:
        self._values, self.prefix = values, prefix
        self._read = set() if read is None else read

    def under(self, prefix: str) -> "Settings":
        return Settings(self._values, f"{self.prefix}{prefix}.", self._read)

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self._values

    def names(self) -> list[str]:
        return [name.removeprefix(self.prefix) for name in self._values if name.startswith(self.prefix)]

    def unread(self) -> list[str]:
        return [name for name in self.names() if self.prefix + name not in self._read]

    def given(self, *names: str) -> str | None:
        """The first of these names that has a value. Pass the newest first."""
        return next((name for name in names if self._values.get(self.prefix + name)), None)

    def raw(self, *names: str) -> str:
        """With its references left in, as a secret must be read."""
        self._read.update(self.prefix + name for name in names)
        name = self.given(*names)
        return self._values[self.prefix + name] if name else ""

    def text(self, *names: str, default: str = "") -> str:
        return self.template(*names, own=()) or default

    def template(self, *names: str, own: Collection[str]) -> str:
        """For a setting in which Debezium itself fills in `${name}`, for each name in `own`."""
        kept = {f"${{{name}}}" for name in own}
        text = resolved(self.raw(*names), kept)
        # Taken as it stands, a blank in a list of columns to leave out would publish them.
        if left := next((blank for blank in BLANK.findall(text) if blank not in kept), None):
            raise self.wrong(
                self.given(*names) or "", f"needs {left[:100]}, which is not to be had here", _UNRESOLVED
            )
        return text

    def words(self, *names: str) -> list[str]:
        return [word.strip() for word in self.text(*names).split(",") if word.strip()]

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        value = self.text(name, default=default).lower()
        if value != default and value not in choices:
            raise self.wrong(name, f"is none of {', '.join(choices)}")
        return value

    def flag(self, name: str, *, default: bool = False) -> bool:
        return self.choice(name, ("true", "false"), str(default).lower()) == "true"

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name, default=str(default))
        if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
            raise self.wrong(name, "is not a whole number")
        return int(text)

    def required(self, *names: str) -> str:
        if not (text := self.text(*names)):
            raise self.wrong(names[0], "is missing", "Add it: the connector cannot run without it either.")
        return text

    def wrong(
        self, name: str, fault: str, remedy: str = "Correct it in the connector's file."
    ) -> ConfigError:
        return ConfigError(f"The connector's {shown(self.prefix + name)} {fault}.", remedy)


def shown(name: str) -> str:
    """A hash's salt is part of its setting's name, and is a secret."""
    return re.sub(r"(?<=\.with\.salt\.).*", "(not copied)", name, flags=re.DOTALL)


def address(text: str, key: str, report: Report) -> str:
    """An address that cannot be had here does not stop the import, since it changes no record."""
    text = resolved(text)
    if left := BLANK.findall(text):
        report.to_do[f"{key}: {', '.join(left)}"] = "It is not to be had here. Put its value in its place."
    return text


def resolved(text: str, kept: Collection[str] = ()) -> str:
    """Fills in the references that can be read here, and leaves the others."""
    return REFERENCE.sub(
        lambda found: found[0] if found[0] in kept or (value := _look_up(found)) is None else value, text
    ).strip()


def _look_up(reference: re.Match[str]) -> str | None:
    match secret_source(reference):
        case "command", ["printenv", str(variable)]:
            return os.environ.get(variable)
        case "file", source:
            try:
                if isinstance(source, dict) and Path(source["path"]).is_file():
                    return read_properties(Path(source["path"])).get(source["property"])
                if isinstance(source, str) and Path(source).is_file():
                    return read_text(Path(source)).strip()
            except (OSError, ValueError):
                pass
    return None


def secret_source(reference: re.Match[str]) -> tuple[str, object] | None:
    """The form of a secret's key that reads the same place, and its value. Workers name their providers freely."""
    provider, path, key = (reference["provider"] or "env").lower(), reference["path"], reference["key"]
    if "env" in provider and not path and re.fullmatch(r"\w+", key or reference["name"] or ""):
        return "command", ["printenv", key or reference["name"]]
    if "dir" in provider and path:
        return "file", str(Path(path, key).absolute())
    if "file" in provider and path:
        return "file", {"path": str(Path(path).absolute()), "property": key}
    return None


def class_name(text: str, *packages: str) -> str:
    """The short name of a class of these packages, or of an alias. Another's class keeps its whole name."""
    return text.rpartition(".")[2] if text.startswith(packages) else text
