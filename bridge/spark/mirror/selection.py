"""Which tables are mirrored, and which section of `[mirror.layout]` is each one's."""

import hashlib

from bridge.config.layout import Layout
from bridge.config.mirror import Mirror
from bridge.config.patterns import Pattern, PatternSet
from bridge.tables.schema import TableName

_DEFAULT = Layout()


class TableLayouts:
    """An exact name comes before a pattern, and a longer pattern before a shorter one."""

    def __init__(self, mirror: Mirror) -> None:
        self._included = PatternSet(mirror.tables, 2)
        self._excluded = PatternSet(mirror.exclude_tables, 2)
        self._layouts = {text.strip(): layout for text, layout in mirror.layout.items()}
        # Not in the file's order, which Helm does not keep.
        self._patterns = PatternSet(sorted(self._layouts, key=lambda text: (-len(text), text)), 2)

    def mirrors(self, table: TableName) -> bool:
        return self._included.matches(*table) and not self._excluded.matches(*table)

    def of(self, table: TableName) -> Layout:
        pattern = self._pattern(table)
        return self._layouts[pattern.text] if pattern else _DEFAULT

    def names_exactly(self, table: TableName) -> bool:
        pattern = self._pattern(table)
        return bool(pattern and pattern.table)

    def digest(self, table: TableName) -> str:
        """Empty for the default layout."""
        layout = self.of(table)
        return (
            "" if layout == _DEFAULT else hashlib.sha256(layout.model_dump_json().encode()).hexdigest()[:12]
        )

    def unused(self, tables: list[TableName]) -> list[str]:
        """The sections that match none of the tables."""
        used = {pattern.text for table in tables for pattern in self._patterns.matching(*table)}
        return sorted(self._layouts.keys() - used)

    def _pattern(self, table: TableName) -> Pattern | None:
        return next(self._patterns.matching(*table), None)
