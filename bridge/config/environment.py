"""`WALBRIDGE_<SECTION>__<KEY>` variables, which override the file."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any, cast, get_origin

from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource

from bridge.config.keys import keys_of_type, secret_forms, sections, unknown_key
from bridge.config.model import Config
from bridge.config.text import parse_toml
from bridge.errors import ConfigError

_PREFIX = "WALBRIDGE_"
# Other variables without `__` may be Kubernetes' or the user's own. These can only be meant to hide columns.
_HIDES_COLUMNS = re.compile(r"WALBRIDGE_COLUMNS(?:_+(INCLUDE|EXCLUDE|HASH))?", re.IGNORECASE)


def apply_environment(settings: dict[str, Any], environment: Mapping[str, str]) -> None:
    # Compose and shells pass an unset variable as an empty one, which must not clear `columns.exclude`.
    given = {name: text for name, text in environment.items() if text}
    variables = {name.lower(): text for name, text in given.items() if _overrides(name, given)}
    overrides = _Variables(variables)()
    if "name" in overrides:
        settings["name"] = overrides.pop("name")
    for section, values in overrides.items():
        if not isinstance(table := settings.setdefault(section, {}), dict):
            continue
        for key, value in values.items():
            if isinstance(value, dict):
                is_whole = f"{_PREFIX}{section}__{key}".lower() in variables
                value = _with_entries({} if is_whole else table.get(key, {}), value)
            # The environment's form of a secret replaces the file's other forms.
            for form in secret_forms(key):
                table.pop(form, None)
            table[key] = value


class _Variables(EnvSettingsSource):
    """Nests the variables by section and key. Lists and tables are written as in the file, not as JSON."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        model = cast(type[BaseSettings], Config)
        super().__init__(model, env_prefix=_PREFIX, env_nested_delimiter="__", env_nested_max_split=2)
        # Sorted, so that a whole table comes before single entries of it.
        self.env_vars = {_entry_with_dots(name): variables[name] for name in sorted(variables)}

    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        if not value.lstrip().startswith(("[", "{")):
            return value
        try:
            return parse_toml(f"value = {value.lstrip()}", f"The variable for `{field_name}`")["value"]
        except tomllib.TOMLDecodeError:
            # An address such as [::1]:9092.
            return value


def _entry_with_dots(name: str) -> str:
    parts = name.split("__", 2)
    return "__".join([*parts[:2], *(re.sub("__?", ".", entry) for entry in parts[2:])])


def _with_entries(table: object, entries: dict[str, Any]) -> object:
    return table | entries if isinstance(table, dict) else table


def _overrides(variable: str, environment: Mapping[str, str]) -> bool:
    """Refuses a variable that is meant for us but would have no effect."""
    if variable == f"{_PREFIX}NAME":
        return True
    if not variable.startswith(_PREFIX) or "__" not in variable:
        if meant := _HIDES_COLUMNS.fullmatch(variable):
            right = f"{_PREFIX}COLUMNS__{(meant[1] or 'EXCLUDE').upper()}"
            raise ConfigError(f"The variable {variable} would hide no column.", f"Name it {right}.")
        return False
    for rival in (form.upper() for form in secret_forms(variable.lower())):
        if rival > variable.upper() and rival in environment:
            raise ConfigError(f"Both {variable} and {rival} are set.", "Keep one.")
    section, key, *entry = variable.removeprefix(_PREFIX).lower().split("__")
    model = sections().get(section)
    if model is None or (entry and key not in model.model_fields):
        raise unknown_key(f"{section}.{key}", f"the variable {variable}")
    if entry and key not in keys_of_type(model, dict):
        raise ConfigError(
            f"The variable {variable} sets an entry of {section}.{key}, which is not a table.",
            f"Put the whole value in {_PREFIX}{section.upper()}__{key.upper()}; a list has commas.",
        )
    # A template that joins unset values leaves spaces and commas. Only `[]` empties a list.
    is_list = key in model.model_fields and get_origin(model.model_fields[key].annotation) is tuple
    return not is_list or bool(re.search(r"[^\s,]", environment[variable]))
