"""Finds the tables that an argument of a command or a function names."""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from bridge.config.patterns import Pattern
from bridge.errors import ConfigError
from bridge.tables.schema import TableName

_Found = TypeVar("_Found")


def _matching(pattern: str | TableName, tables: Iterable[TableName]) -> list[TableName]:
    """A name as walbridge prints it means that table alone, even if another differs only by case."""
    known = list(tables)
    if exact := [table for table in known if str(table) in (str(pattern), f"public.{pattern}")]:
        return exact
    try:
        parsed = Pattern.parse(pattern.sql if isinstance(pattern, TableName) else pattern, 2)
    except ValueError as error:
        raise ConfigError(f"{error}.") from None
    return [table for table in known if parsed.matches(*table)]


def find_table(name: str | TableName, tables: Mapping[TableName, _Found], where: str) -> _Found:
    found = _matching(name, tables)
    if len(found) == 1:
        return tables[found[0]]
    choices = ", ".join(sorted(map(str, found or tables))[:10]) or "none"
    cause = f"{name} names several tables." if found else f"There is no table {name} in {where}."
    raise ConfigError(cause, f"Tables there: {choices}.")


def choose(patterns: Iterable[str | TableName], known: Collection[TableName]) -> list[TableName]:
    chosen: set[TableName] = set()
    for pattern in patterns:
        if not (found := _matching(pattern, known)):
            raise ConfigError(f"No captured table matches {pattern}.", "`walbridge status` lists the tables.")
        chosen.update(found)
    return sorted(chosen)
