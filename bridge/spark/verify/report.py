"""What a comparison found, and how that reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from bridge.tables.schema import TableName

Kind: TypeAlias = Literal["altered", "missing", "extra"]


@dataclass(frozen=True)
class Difference:
    """One row in which the mirror and the source disagree."""

    # `missing` is in the source only, and `extra` in the mirror only.
    kind: Kind
    # The key's columns as text; in a table without a key, all columns. Long values are cut short.
    key: dict[str, str | None]
    # For an altered row, the columns that differ.
    columns: tuple[str, ...] = ()
    # How many equal rows are missing or extra.
    copies: int = 1

    def __str__(self) -> str:
        key = ", ".join(f"{name}={_shown(value)}" for name, value in self.key.items())
        copies = f" ({self.copies} times)" if self.copies > 1 else ""
        return f"{self.kind:<8}{key}{copies}" + (f": {', '.join(self.columns)}" if self.columns else "")


@dataclass(frozen=True)
class Outcome:
    """The result of comparing one table."""

    table: TableName
    # The position at which it was compared, and the source's rows there.
    lsn: int = 0
    rows: int = 0
    counts: dict[Kind, int] = field(default_factory=dict)
    # The first few differences. `counts` has all of them.
    differences: tuple[Difference, ...] = ()
    # Why the table could not be compared, and what to do.
    obstacle: str | None = None

    @property
    def verdict(self) -> Literal["equal", "differs", "not compared"]:
        return "not compared" if self.obstacle else "differs" if self.counts else "equal"

    def lines(self) -> Iterator[str]:
        if self.obstacle:
            yield f"{self.table}: not compared"
            yield from (f"  {line}" for line in self.obstacle.splitlines())
            return
        counts = "".join(f", {count:,} {kind}" for kind, count in sorted(self.counts.items()))
        yield f"{self.table}: {self.verdict} ({self.rows:,} {'row' if self.rows == 1 else 'rows'}{counts})"
        yield from (f"  {difference}" for difference in self.differences)
        if unlisted := sum(self.counts.values()) - sum(one.copies for one in self.differences):
            yield f"  and {unlisted:,} more"


def _shown(value: str | None) -> str:
    if value is None:
        return "NULL"
    plain = value.isprintable() and value not in ("", "NULL") and not set(value) & set(" ,='")
    return value if plain else repr(value)
