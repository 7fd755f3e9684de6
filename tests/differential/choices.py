"""Random picks from the catalog, and the pieces of SQL that several kinds of statement share."""

from tests.differential.catalog import BUILT_IN

# Few names, so that they are used again, and their topics with them.
TABLE_NAMES = ("t1", "t2", "t3", "t4", "t5")
PARTITION_NAMES = ("p1", "p2", "p3", "p4", "p5", "p6")
COLUMN_NAMES = ("id", "a", "b", "c", "d", "e")
TYPE_NAMES = ("y1", "y2", "y3", "y4", "y5")
# Too long to stay in the row, and too random to compress.
_TOASTED = "(SELECT string_agg(md5((g * {})::text), '') FROM generate_series(1, 80) g)"


class NothingFits(Exception):
    """The database has nothing for this kind of statement to work on."""


class Choices:
    def __init__(self, random, catalog, *, in_transaction, generated_columns):
        self.random = random
        self.catalog = catalog
        self.in_transaction = in_transaction
        self.generated_columns = generated_columns

    def chance(self, probability):
        return self.random.random() < probability

    def maybe(self, text, probability=0.5):
        return text if self.chance(probability) else ""

    def one_of(self, options):
        if not (options := list(options)):
            raise NothingFits
        return self.random.choice(options)

    def number(self):
        return self.random.randrange(1, 1000)

    def table(self, fits=lambda table: True):
        return self.one_of(filter(fits, self.catalog.tables))

    def root(self):
        """A table whose columns may be altered."""
        return self.table(lambda table: not table.bound and not table.of_type)

    def column(self, table, fits=lambda column: True):
        return self.one_of(filter(fits, table.columns))

    def own_column(self, table):
        """Mostly one outside the key, since a table that loses its key is no longer compared."""
        key = table.primary_key.numbers if table.primary_key and self.chance(0.8) else ()
        return self.column(table, lambda one: not one.inherited and one.number not in key)

    def type_of_kind(self, kind):
        return self.one_of(
            one for one in self.catalog.types.values() if one.kind == kind and one.name in TYPE_NAMES
        )

    def any_type(self):
        """Its oid and its name. Now and then it is an array, or a table's row type."""
        types = self.catalog.types.values()
        own = [
            one.oid
            for one in types
            if one.name.lstrip("_") in TYPE_NAMES and (not one.element or self.chance(0.3))
        ]
        rows = [one.oid for one in types if one.name in TABLE_NAMES and self.chance(0.02)]
        oid = self.one_of([*BUILT_IN, 23, 25, 25, *own, *own, *rows])
        modifier = {1043: self.one_of(["(20)", "(40)"]), 1700: "(10,2)"}.get(oid, "")
        return oid, self.catalog.type_name(oid) + self.maybe(modifier)

    def new_table_name(self, names=TABLE_NAMES):
        used = {table.name for table in self.catalog.tables}
        return self.one_of(name for name in names if name not in used)

    def new_table(self, names=TABLE_NAMES):
        return self.maybe("other.", 0.1 * ("other" in self.catalog.schemas)) + self.new_table_name(names)

    def new_column_name(self, table):
        used = {column.name for column in table.columns}
        return self.one_of(name for name in COLUMN_NAMES if name not in used)

    def new_type_name(self):
        used = {one.name for one in self.catalog.types.values()}
        return self.one_of(name for name in TYPE_NAMES if name not in used)

    def literal(self, oid, number=None):
        return f"'{self.catalog.text_of(oid, self.number() if number is None else number)}'"

    def value(self, column):
        if not column.not_null and self.chance(0.1):
            return "NULL"
        if column.type == 25 and not column.not_null and self.chance(0.25):
            return _TOASTED.format(self.number())
        return self.literal(column.type)

    def id_column(self, table):
        """The column that routes rows to partitions, or else the first."""
        owner = table if table.partitioning or not table.bound else self.catalog.parent(table)
        if owner and (routing := owner.partition_column):
            return self.column(table, lambda column: column.name == routing.name)
        return self.one_of(table.columns[:1])

    def some_rows(self, table):
        return f"hashtext({self.id_column(table).name}::text) & 3 <> {self.random.randrange(4)}"

    def insert(self, table, *, into=None, ids=None):
        ids = ids or self.catalog.storable_ids(table)
        first, columns = self.id_column(table), [column for column in table.columns if not column.generated]
        rows = [
            ", ".join(self.literal(one.type, number) if one is first else self.value(one) for one in columns)
            for number in dict.fromkeys(self.one_of(ids) for _ in range(3))
        ]
        names, values = ", ".join(one.name for one in columns), "), (".join(rows)
        return f"INSERT INTO {into or table} ({names}) VALUES ({values}){self.maybe(' ON CONFLICT DO NOTHING', 0.9)}"

    def bound(self, parent):
        """The bound of a new partition, and the ids in it."""
        free = self.catalog.free_ids(parent)
        if self.chance(0.15) and all(one.bound != "DEFAULT" for one in self.catalog.children(parent)):
            return "DEFAULT", free
        start = self.one_of(free[::4])
        ids = [start]
        while len(ids) < (3 if parent.bound else 6) and ids[-1] + 1 in free:
            ids.append(ids[-1] + 1)
        if parent.partitioning[0] == "l":
            return f"FOR VALUES IN ({', '.join(map(str, ids))})", ids
        return f"FOR VALUES FROM ({start}) TO ({ids[-1] + 1})", ids

    def partition_by(self, column="id"):
        return f" PARTITION BY {self.one_of(['RANGE', 'LIST'])} ({column})"
