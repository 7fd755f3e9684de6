"""Tables that inherit from others, apart from partitions."""

from collections import defaultdict
from collections.abc import Iterator

from bridge.errors import ConfigError
from bridge.postgres.connection import Connection
from bridge.postgres.errors import explained
from bridge.tables.schema import TableName
from bridge.tables.selection import Selection

_LINKS = """
    SELECT parent.oid::int8, above.nspname::text, parent.relname::text,
           child.oid::int8, below.nspname::text, child.relname::text
    FROM pg_class parent JOIN pg_namespace above ON above.oid = parent.relnamespace
    JOIN pg_inherits ON inhparent = parent.oid
    JOIN pg_class child ON child.oid = inhrelid JOIN pg_namespace below ON below.oid = child.relnamespace
    WHERE parent.relkind = 'r' AND parent.relhassubclass AND child.relpersistence <> 't'"""


class Inheritance:
    """Who inherits from whom, as of now."""

    def __init__(self, connection: Connection, selection: Selection) -> None:
        self._selection = selection
        self._names: dict[int, TableName] = {}
        self._children: dict[int, list[int]] = defaultdict(list)
        with explained("listing tables"):
            for parent, schema, name, child, child_schema, child_name in connection.execute(_LINKS):
                self._names |= {parent: TableName(schema, name), child: TableName(child_schema, child_name)}
                self._children[parent].append(child)

    def roots(self) -> dict[int, int]:
        """For each child that `postgres.include_children` covers, the table under whose name it is published."""
        families = {
            parent: set(self._descendants(parent))
            for parent in list(self._children)
            if self._selection.includes_children(self._names[parent])
        }
        roots: dict[int, int] = {}
        for root in sorted(families.keys() - set().union(*families.values())):
            for child in families[root]:
                if (other := roots.setdefault(child, root)) != root:
                    raise ConfigError(
                        f"{self._names[child]} inherits from both {self._names[other]} and {self._names[root]}, "
                        "and its rows can go to one topic only.",
                        "Take one of the two out of postgres.include_children.",
                    )
        return roots

    def left_out(self) -> dict[TableName, list[TableName]]:
        """The children whose rows a query of a selected table shows, and no topic has."""
        roots, wants = self.roots(), self._selection.wants
        found = {
            self._names[parent]: sorted(
                {self._names[child] for child in self._descendants(parent) if child not in roots}
            )
            for parent in list(self._children)
            if wants(self._names[parent])
        }
        unwanted = {parent: [one for one in children if not wants(one)] for parent, children in found.items()}
        return {parent: children for parent, children in unwanted.items() if children}

    def _descendants(self, parent: int) -> Iterator[int]:
        pending, seen = [parent], set()
        while pending:
            for child in self._children.get(pending.pop(), ()):
                if child not in seen:
                    seen.add(child)
                    pending.append(child)
                    yield child


def left_out_note(parent: TableName, children: list[TableName]) -> str:
    more = f" and {len(children) - 1} more" if len(children) > 1 else ""
    return (
        f"the rows of {children[0]}{more}, which inherit from it, are not published: "
        f"add '{parent}' to postgres.include_children"
    )
