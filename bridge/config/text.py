"""Reads text files and TOML, within limits that keep the parser and the messages small."""

import json
import tomllib
from pathlib import Path
from typing import Any

import javaproperties

from bridge.errors import ConfigError

_MAX_DEPTH = 50
_MAX_DIGITS = 100


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32. The standard library tells them apart for JSON, and the rule fits any text."""
    return data.decode(json.detect_encoding(data))


def read_text(file: Path) -> str:
    return decode(file.read_bytes())


def read_properties(file: Path) -> dict[str, str]:
    """Java's .properties. Raises OSError or ValueError."""
    return javaproperties.loads(read_text(file))


def parse_toml(text: str, source: object) -> dict[str, Any]:
    """A syntax error is left to the caller, as `TOMLDecodeError`."""
    try:
        document = tomllib.loads(text)
        _check_limits(document, 0)
    except tomllib.TOMLDecodeError:
        raise
    except RecursionError:
        raise ConfigError(
            f"{source} nests lists or tables more than {_MAX_DEPTH} deep.", "Remove the extra levels."
        ) from None
    except ValueError:
        raise ConfigError(
            f"{source} has a number of more than {_MAX_DIGITS} digits.", "Shorten it, or put it in quotes."
        ) from None
    return document


def _check_limits(value: object, depth: int) -> None:
    """Raises what tomllib raises at Python's own, much higher, limits."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, int) and abs(value) >= 10**_MAX_DIGITS:
        raise ValueError
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_limits(inner, depth + 1)
