"""Reads a configuration file as people save it, applies the environment, and explains what is wrong."""

import codecs
import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, SecretStr, ValidationError

from bridge.config.fields import flatten
from bridge.config.model import Config
from bridge.errors import ConfigError

_PREFIX = "WALBRIDGE_"
_REFERENCE = "docs/configuration.md lists every key."


def load_config(path: str | os.PathLike[str], environment: Mapping[str, str] | None = None) -> Config:
    """Relative paths in the file are taken from the file's folder."""
    file = Path(path)
    settings = _fold_keys(_parse(file), Config, "")
    _apply_environment(settings, os.environ if environment is None else environment)
    if not settings:
        raise ConfigError(f"{file} sets nothing.", "Write one with `walbridge init --dsn ...`.")
    for name, section in sections().items():
        for key, field in section.model_fields.items():
            # A default path, too, must not depend on where the command is started.
            if isinstance(field.default, Path) and isinstance(settings.setdefault(name, {}), dict):
                settings[name].setdefault(key, str(field.default))
        if isinstance(settings.get(name), dict):
            _resolve_files(settings[name], name, section, file.absolute().parent)
    _resolve_kafka_files(settings, file.absolute().parent)
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise _explain(error, file) from None


def sections() -> dict[str, type[BaseModel]]:
    kinds = {name: field.annotation for name, field in Config.model_fields.items()}
    return {
        name: kind for name, kind in kinds.items() if isinstance(kind, type) and issubclass(kind, BaseModel)
    }


def secret_keys(section: type[BaseModel]) -> list[str]:
    """The keys that may also be given as `<key>_file`."""
    return _keys_of_type(section, SecretStr)


def _keys_of_type(section: type[BaseModel], kind: type) -> list[str]:
    fields = section.model_fields.items()
    return [name for name, field in fields if kind in (field.annotation, *get_args(field.annotation))]


def _read_text(file: Path) -> str:
    data = file.read_bytes()
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    return data.decode("utf-8-sig")


def _parse(file: Path) -> dict[str, Any]:
    try:
        text = _read_text(file)
    except OSError as error:
        raise ConfigError(
            f"Cannot read {file}: {error.strerror}.",
            "Name the file with -c, or write one with `walbridge init --dsn ...`.",
        ) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"Line {line} of {file} is not UTF-8.", "Save the file as UTF-8.") from None
    if "\0" in text:
        raise ConfigError(f"{file} has NUL bytes; it may be UTF-16.", "Save the file as UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file} is not valid TOML: {error}.", _toml_remedy(text, str(error))) from None


def _toml_remedy(text: str, problem: str) -> str:
    """Looks at the line at fault, and never quotes it: it may hold a password."""
    number = re.search(r"at line (\d+)", problem)
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    if line.lstrip().startswith("```"):
        return "Remove the ``` lines, which were copied along with the text."
    if any(mark in line for mark in "“”‘’\u00a0\u3000\u200b"):
        return "Replace typographic quotes and non-breaking spaces with plain ones."
    if "twice" in problem or "overwrite" in problem:
        return "Write each key and each [section] once."
    return "Write `key = \"text\"`, with a Windows path in 'single quotes'."


def _fold_keys(table: dict[str, Any], model: type[BaseModel], prefix: str) -> dict[str, Any]:
    folded: dict[str, Any] = {}
    for written, value in table.items():
        key = written.strip().lower().replace("-", "_")
        if key in folded:
            raise ConfigError(f"{prefix}{key} is set twice, in different spellings.", "Keep one.")
        section = sections().get(key) if model is Config else None
        folded[key] = _fold_keys(value, section, f"{key}.") if section and isinstance(value, dict) else value
    return folded


def _apply_environment(settings: dict[str, Any], environment: Mapping[str, str]) -> None:
    if name := environment.get(f"{_PREFIX}NAME"):
        settings["name"] = name
    for variable, text in environment.items():
        # Compose and shells pass an unset variable as an empty one, which must not clear `columns.exclude`.
        if not variable.startswith(_PREFIX) or "__" not in variable or not text:
            continue
        if environment.get(f"{variable}_FILE"):
            raise ConfigError(f"Both {variable} and {variable}_FILE are set.", "Keep one.")
        section, key, *rest = variable.removeprefix(_PREFIX).lower().split("__")
        table = settings.setdefault(section, {})
        if not isinstance(table, dict):
            continue
        if rest:
            inner = table.setdefault(key, {})
            if isinstance(inner, dict):
                inner[".".join(rest).replace("_", ".")] = text
            continue
        # The environment's form of a secret replaces the file's other form.
        table.pop(key.removesuffix("_file") if key.endswith("_file") else f"{key}_file", None)
        is_secret = section in sections() and key in secret_keys(sections()[section])
        table[key] = text if is_secret else _list_or_text(text)


def _list_or_text(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"] if text.startswith(("[", "{")) else text
    except tomllib.TOMLDecodeError:
        return text


def _resolve_files(table: dict[str, Any], name: str, section: type[BaseModel], folder: Path) -> None:
    for key in _keys_of_type(section, Path):
        if isinstance(table.get(key), str):
            if "://" in table[key]:
                raise ConfigError(f"{name}.{key} must be a local path, not a URL.", _REFERENCE)
            table[key] = folder / os.path.expanduser(table[key])
    for key in secret_keys(section):
        if f"{key}_file" not in table:
            continue
        if key in table:
            raise ConfigError(f"Both {name}.{key} and {name}.{key}_file are set.", "Keep one.")
        file = folder / os.path.expanduser(str(table.pop(f"{key}_file")))
        try:
            table[key] = _read_text(file).rstrip("\r\n")
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise ConfigError(
                f"Cannot read {name}.{key}_file ({file}): {reason}.", "Check the path and its permissions."
            ) from None


def _resolve_kafka_files(settings: dict[str, Any], folder: Path) -> None:
    """librdkafka would take a relative path from the working directory."""
    kafka = settings.get("kafka")
    properties = flatten(kafka.get("properties")) if isinstance(kafka, dict) else None
    if not isinstance(properties, dict):
        return
    for name, path in properties.items():
        # `probe` asks librdkafka to look for the system's authorities.
        if name.endswith(".location") and isinstance(path, str) and path not in ("", "probe"):
            properties[name] = str(folder / os.path.expanduser(path))
    settings["kafka"]["properties"] = properties


def _all_keys() -> list[str]:
    keys = list(Config.model_fields)
    for name, section in sections().items():
        own = [*section.model_fields, *(f"{key}_file" for key in secret_keys(section))]
        keys += [f"{name}.{key}" for key in own]
    return keys


def _nearest(key: str) -> str | None:
    known = _all_keys()
    misplaced = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
    close = difflib.get_close_matches(key, misplaced or known, n=1, cutoff=0 if misplaced else 0.6)
    return close[0] if close else None


def _explain(error: ValidationError, file: Path) -> ConfigError:
    # A misspelt key also shows as a missing one, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = ".".join(str(part) for part in problem["loc"][:2])
    if problem["type"] == "extra_forbidden":
        nearest = _nearest(key)
        return ConfigError(
            f"Unknown key {key} in {file} or the environment.",
            f"Did you mean {nearest}?" if nearest else _REFERENCE,
        )
    if problem["type"] == "missing":
        what = f"The section [{key}]" if key in sections() else f"The key {key}"
        return ConfigError(f"{what} is missing from {file}.", f"Add it. {_REFERENCE}")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if problem["type"] == "tuple_type" and isinstance(problem["input"], dict):
        reason = 'it should be a list (a key with a dot in it needs quotes, as in "public.orders")'
    if problem["type"] == "model_type":
        reason = f"it should be a section, written [{key}]"
    return ConfigError(f"{key} in {file} is wrong: {reason.replace('tuple', 'list')}.", _REFERENCE)
