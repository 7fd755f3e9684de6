"""Which sections and keys exist, and how to name the nearest one to a misspelling."""

import difflib
import re
from typing import get_args, get_origin

from pydantic import BaseModel, SecretStr

from bridge.config.model import Config
from bridge.errors import ConfigError

REFERENCE = "docs/reference/configuration.md lists every key."
_LONGEST_SHOWN = 100


def sections(model: type[BaseModel] = Config) -> dict[str, type[BaseModel]]:
    """Each `[section]` of `model` and its own model, whether it is required or optional."""
    return {
        name: kind
        for name, field in model.model_fields.items()
        if get_origin(field.annotation) not in (tuple, list, dict)
        for kind in (field.annotation, *get_args(field.annotation))
        if isinstance(kind, type) and issubclass(kind, BaseModel)
    }


def keys_of_type(section: type[BaseModel], kind: type) -> list[str]:
    """The keys that take `kind`, alone or as one choice. `dict` finds the tables."""
    return [name for name, field in section.model_fields.items() if _takes(field.annotation, kind)]


def secret_keys(section: type[BaseModel]) -> list[str]:
    """The keys that may also be given in the other `secret_forms`."""
    return keys_of_type(section, SecretStr)


def secret_forms(key: str) -> tuple[str, str, str]:
    """The three ways to give a secret, from the name of any of them."""
    key = key.removesuffix("_file").removesuffix("_command")
    return key, f"{key}_file", f"{key}_command"


def unknown_key(key: str, where: str) -> ConfigError:
    key = key[:_LONGEST_SHOWN]
    known = _all_keys()
    if output := re.match(r"outputs\[\d+\]", key):
        known = [output[0] + other.removeprefix("format") for other in known if other.startswith("format.")]
    misplaced = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
    close = difflib.get_close_matches(key, misplaced or known, n=1, cutoff=0 if misplaced else 0.6)
    return ConfigError(f"Unknown key {key} in {where}.", f"Did you mean {close[0]}?" if close else REFERENCE)


def _takes(annotation: object, kind: type) -> bool:
    origin = get_origin(annotation)
    if origin in (None, tuple, list, dict):
        return (origin or annotation) is kind
    return any(_takes(choice, kind) for choice in get_args(annotation))


def _all_keys() -> list[str]:
    keys = list(Config.model_fields)
    for name, section in sections().items():
        own = [*section.model_fields, *(x for key in secret_keys(section) for x in secret_forms(key))]
        own += [f"{inner}.{key}" for inner, model in sections(section).items() for key in model.model_fields]
        keys += [f"{name}.{key}" for key in own]
    return keys
