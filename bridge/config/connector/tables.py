"""The connector's lists of schemas, tables and columns, and its message keys."""

from collections.abc import Iterable
from typing import Any

from bridge.config.connector import expressions
from bridge.config.connector.expressions import ANY, Name, covers, literals, pattern
from bridge.config.connector.settings import NoCounterpart, Report, Settings

_OLD_NAMES = {"include": "whitelist", "exclude": "blacklist"}
_FORMS = {"schema": "schema", "table": "schema.table", "column": "schema.table.column"}


def patterns(names: Iterable[Name]) -> list[str]:
    return list(dict.fromkeys(map(pattern, names)))


class Tables:
    def __init__(self, settings: Settings, report: Report) -> None:
        self._settings, self._report = settings, report
        schemas = self._list("schema", "include") or [(ANY,)]
        tables = self._list("table", "include") or [(ANY, ANY)]
        both = (expressions.common(table, (schema, ANY)) for table in tables for (schema,) in schemas)
        self.included = list(dict.fromkeys(filter(None, both)))
        if not self.included:
            raise settings.wrong("table.include.list", "names no table of the schemas in schema.include.list")
        self.excluded = self._list("table", "exclude") + [
            (one, ANY) for (one,) in self._list("schema", "exclude")
        ]

    def columns(self) -> dict[str, Any]:
        included = self._list("column", "include")
        bare = [table for table in self.included if not any(covers(name, table) for name in included)]
        if included and bare:
            self._report.refused["column.include.list"] = (
                f"Debezium publishes no column of a table that the list leaves out, as it may {pattern(bare[0])}, "
                "and walbridge would publish all. List its columns, or leave the table out."
            )
        return {"include": patterns(included), "exclude": patterns(self._list("column", "exclude"))}

    def message_keys(self) -> dict[str, list[str]]:
        keys: dict[str, list[str]] = {}
        for entry in filter(str.strip, self._settings.text("message.key.columns").split(";")):
            table, colon, listed = entry.strip().rpartition(":")
            if not colon:
                raise self._settings.wrong("message.key.columns", "has an entry that is not table:columns")
            try:
                columns = literals(tuple(expressions.split_list(listed)))
                if not columns:
                    raise NoCounterpart("a key's columns must be named one by one")
                for text in patterns(expressions.names(table, 2)):
                    keys.setdefault(text, columns)
            except NoCounterpart as why:
                self._report.refused["message.key.columns"] = f"It cannot become `message_keys`: {why}."
        return keys

    def without_snapshot(self) -> list[str]:
        name = "snapshot.include.collection.list"
        read = self._names(name, "table")
        left = (
            [table for table in self.included if not any(covers(one, table) for one in read)] if read else []
        )
        if not all(map(literals, left)):
            self._report.refused[name] = "List the other tables in `snapshot.exclude_tables` instead."
        return patterns(filter(literals, left))

    def _list(self, kind: str, way: str) -> list[Name]:
        new, old = f"{kind}.{way}.list", f"{kind}.{_OLD_NAMES[way]}"
        name = self._settings.given(new, old) or new
        self._settings.raw(new, old)
        found = self._names(name, kind)
        is_passed_over = name == old and "topic.prefix" in self._settings
        if is_passed_over and found:
            self._report.assumed[old] = (
                "It is honoured, although Debezium has passed over this name since 2.0."
            )
        elif is_passed_over:
            self._report.assumed[old] = (
                "It matches nothing, so it is passed over, as Debezium does since 2.0."
            )
            self._report.to_do.pop(old, None)
        elif (
            way == "include" and not found and self._settings.given(name) and name not in self._report.refused
        ):
            raise self._settings.wrong(name, f"matches no name of the form {_FORMS[kind]}")
        return found

    def _names(self, name: str, kind: str) -> list[Name]:
        found = []
        for entry in expressions.split_list(self._settings.text(name)):
            try:
                matched = expressions.names(entry, _FORMS[kind].count(".") + 1)
                patterns(matched)
            except NoCounterpart as why:
                self._report.refused[name] = f"It cannot become patterns: {why}."
                continue
            if not matched:
                self._report.to_do[name] = f"{entry[:100]!r} is left out, as it matches no {_FORMS[kind]}."
            found += matched
        return found
