"""Reads a configuration file as people save it, applies the environment, and explains what is wrong."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from bridge.config.environment import apply_environment
from bridge.config.fields import flatten, flatten_cased
from bridge.config.keys import REFERENCE, keys_of_type, secret_keys, sections, unknown_key
from bridge.config.model import Config
from bridge.config.outputs import OutputConfig
from bridge.config.secrets import resolve_secret, resolve_secret_entries
from bridge.config.text import parse_toml, read_text
from bridge.errors import ConfigError

_LONGEST_REASON = 300


def load_config(path: str | os.PathLike[str], environment: Mapping[str, str] | None = None) -> Config:
    """Relative paths in the file are taken from the file's folder."""
    file = Path(path)
    settings = _fold_keys(_parse(file), Config, "")
    apply_environment(settings, os.environ if environment is None else environment)
    if not settings:
        raise ConfigError(
            f"{file} sets nothing.", "Remove it, and write one with `walbridge init --dsn ...`."
        )
    for name, section in sections().items():
        for key, field in section.model_fields.items():
            # Default paths also start at the file's folder, not at the working directory.
            if isinstance(field.default, Path) and isinstance(settings.setdefault(name, {}), dict):
                settings[name].setdefault(key, str(field.default))
        if isinstance(settings.get(name), dict):
            _resolve_files(settings[name], name, section, file.absolute().parent)
    _resolve_output_files(settings, file.absolute().parent)
    _resolve_kafka_files(settings, file.absolute().parent)
    _resolve_mirror_files(settings, file.absolute().parent)
    return validated(settings, file)


def validated(settings: dict[str, Any], file: Path | str) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise _explain(error, file) from None


def _parse(file: Path) -> dict[str, Any]:
    try:
        text = read_text(file)
    except OSError as error:
        raise ConfigError(
            f"Cannot read {file}: {error.strerror}.",
            "Name the file with -c, or write one with `walbridge init --dsn ...`.",
        ) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"Line {line} of {file} is not UTF-8.", "Save the file as UTF-8.") from None
    if "\0" in text:
        raise ConfigError(f"{file} has NUL bytes, so it is not text.", "Save the file as UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        return parse_toml(text, file)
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
        if model is Config and key == "outputs" and isinstance(value, list):
            folded[key] = [_fold_section(output, OutputConfig, "outputs.") for output in value]
        else:
            folded[key] = _fold_section(value, sections(model).get(key), f"{prefix}{key}.")
    return folded


def _fold_section(value: object, model: type[BaseModel] | None, prefix: str) -> object:
    return _fold_keys(value, model, prefix) if model and isinstance(value, dict) else value


def _resolve_files(table: dict[str, Any], name: str, section: type[BaseModel], folder: Path) -> None:
    for key in keys_of_type(section, Path):
        if isinstance(table.get(key), str):
            if "://" in table[key]:
                raise ConfigError(f"{name}.{key} must be a local path, not a URL.", REFERENCE)
            table[key] = folder / os.path.expanduser(table[key])
    for key in secret_keys(section):
        resolve_secret(table, name, key, folder)


def _resolve_output_files(settings: dict[str, Any], folder: Path) -> None:
    outputs = settings.get("outputs")
    for output in outputs if isinstance(outputs, list) else ():
        if isinstance(output, dict):
            output.setdefault("transform_folder", ".")
            _resolve_files(output, "outputs", OutputConfig, folder)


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


def _resolve_mirror_files(settings: dict[str, Any], folder: Path) -> None:
    mirror = settings.get("mirror")
    for key in ("catalog_properties", "spark"):
        entries = flatten_cased(mirror.get(key)) if isinstance(mirror, dict) else None
        if not isinstance(entries, dict):
            continue
        resolve_secret_entries(entries, f"mirror.{key}", folder)
        if isinstance(jars := entries.get("spark.jars"), str):
            paths = (jar.strip() for jar in jars.split(",") if jar.strip())
            entries["spark.jars"] = ",".join(
                x if ":" in x else str(folder / os.path.expanduser(x)) for x in paths
            )
        settings["mirror"][key] = entries


def _key_at(location: tuple[int | str, ...]) -> str:
    """Stops at the key: what lies below it may be a user's text. Outputs count from 1."""
    parts, model = [str(part) for part in location], cast(type[BaseModel] | None, Config)
    key = []
    if len(location) > 1 and location[0] == "outputs" and isinstance(location[1], int):
        key, parts, model = [f"outputs[{location[1] + 1}]"], parts[2:], OutputConfig
    while parts and model:
        key.append(parts.pop(0))
        model = sections(model).get(key[-1])
    return ".".join(key)


def _explain(error: ValidationError, file: Path | str) -> ConfigError:
    # A misspelt key also shows as a missing one, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = _key_at(problem["loc"])
    if key == "mirror.layout":
        key = ".".join(str(part) for part in problem["loc"][:4] if part != "[key]")
    if problem["type"] == "extra_forbidden":
        return unknown_key(key, f"{file} or the environment")
    if problem["type"] == "missing":
        what = f"The section [{key}]" if key in sections() else f"The key {key}"
        return ConfigError(f"{what} is missing from {file}.", f"Add it. {REFERENCE}")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if problem["type"] == "tuple_type" and isinstance(problem["input"], dict):
        reason = 'it should be a list (a key with a dot in it needs quotes, as in "public.orders")'
    if problem["type"] == "tuple_type" and key == "outputs":
        reason = "each output starts with [[outputs]], in double brackets"
    if problem["type"] == "model_type":
        reason = f"it should be a section, written [{key}]"
    reason = reason.replace("tuple", "list")[:_LONGEST_REASON]
    return ConfigError(f"{key} in {file} is wrong: {reason}.", REFERENCE)
