"""The kinds of statement, by family. Each takes `Choices` and yields what one session runs next."""

from collections import defaultdict

from tests.differential.choices import PARTITION_NAMES, TABLE_NAMES
from tests.differential.schedule import AS_SUPERUSER

FAMILIES = defaultdict(list)
_LABELS = ("sad", "ok", "glad", "calm", "wild", "shy")


def kind(family, weight=1):
    def register(function):
        FAMILIES[family] += [function] * weight
        return function

    return register


def _first_rows(pick, table):
    return f"INSERT INTO {table} (id) VALUES ({pick.random.randrange(12)}), ({pick.random.randrange(12, 24)})"


def _plain_columns(pick):
    return "".join(f", {name} {pick.any_type()[1]}" for name in "abc"[: pick.random.randint(1, 3)])


def _drop(pick, tables):
    """Dropping partitions with their parent is a cascade, and is called one so that it is never left waiting."""
    cascades = any(map(pick.catalog.children, tables)) or pick.chance(0.3)
    return f"DROP TABLE {', '.join(dict.fromkeys(map(str, tables)))}{' CASCADE' * cascades}"


@kind("rows", 4)
def insert(pick):
    yield pick.insert(pick.table())


@kind("rows", 3)
def update(pick):
    table = pick.table()
    unique = {number for index in table.indexes if index.unique for number in index.numbers}
    first = pick.id_column(table)
    column = pick.column(
        table, lambda one: one is not first and not one.generated and one.number not in unique
    )
    yield f"UPDATE {table} SET {column.name} = {pick.value(column)} WHERE {pick.some_rows(table)}"


@kind("rows")
def change_key(pick):
    """Of one row, because whether several collide would depend on their physical order."""
    table = pick.table()
    column, ids = pick.id_column(table), pick.catalog.storable_ids(table)
    old = f"(SELECT {pick.one_of(['min', 'max'])}({column.name}::text) FROM {table})"
    new = pick.literal(column.type, pick.one_of(ids))
    yield f"UPDATE {table} SET {column.name} = {new} WHERE {column.name}::text = {old}"


@kind("rows")
def delete(pick):
    table = pick.table()
    yield f"DELETE FROM {table} WHERE NOT {pick.some_rows(table)}"


@kind("rows")
def read(pick):
    yield f"SELECT FROM {pick.table()}{pick.maybe(' FOR UPDATE', 0.2)}"


@kind("tables", 4)
def create_table(pick):
    name = pick.new_table()
    key = pick.one_of([" PRIMARY KEY"] * 8 + ["", " PRIMARY KEY DEFERRABLE"])
    yield f"CREATE {pick.maybe('UNLOGGED ', 0.05)}TABLE {name} (id int{key}{_plain_columns(pick)})"
    yield _first_rows(pick, name)
    if not key:
        yield f"ALTER TABLE {name} ADD PRIMARY KEY (id)"


@kind("tables")
def copy_table(pick):
    name, source = pick.new_table(), pick.table()
    if pick.chance(0.5):
        yield f"CREATE TABLE {name} AS TABLE {source}"
        yield f"ALTER TABLE {name} ADD PRIMARY KEY ({pick.id_column(source).name})"
    else:
        yield f"CREATE TABLE {name} (LIKE {source} INCLUDING ALL)"
        yield pick.insert(source, into=name)


@kind("tables", 2)
def drop_table(pick):
    if len(pick.catalog.tables) > 3:
        yield _drop(pick, [pick.table() for _ in range(pick.one_of([1, 1, 2]))])


@kind("tables")
def truncate(pick):
    tables = dict.fromkeys(str(pick.table()) for _ in range(pick.one_of([1, 1, 2])))
    yield f"TRUNCATE {pick.maybe('ONLY ', 0.1)}{', '.join(tables)}{pick.maybe(' CASCADE', 0.3)}"


@kind("storage")
def set_persistence(pick):
    table = pick.table(lambda table: table.kind == "r")
    yield f"ALTER TABLE {table} SET UNLOGGED"
    yield pick.insert(table)
    yield f"ALTER TABLE {table} SET LOGGED"


@kind("storage", 2)
def rewrite(pick):
    table = pick.table()
    if pick.in_transaction:
        yield f"CLUSTER {table} USING {pick.one_of(table.indexes).name}"
    else:
        yield pick.one_of(
            [f"VACUUM FULL {table}", f"VACUUM FULL {table}", f"REINDEX TABLE CONCURRENTLY {table}"]
        )


@kind("storage", 2)
def leave_rows_alone(pick):
    table = pick.table()
    yield pick.one_of(
        [
            f"ALTER TABLE {table} SET (fillfactor = {pick.random.randint(50, 100)})",
            f"COMMENT ON TABLE {table} IS 'note'",
            f"GRANT SELECT ON {table} TO PUBLIC",
            f"CREATE OR REPLACE VIEW view_{table.name} AS SELECT 1 FROM {table}",
            f"DROP VIEW IF EXISTS view_{table.name}",
            "CREATE TEMPORARY TABLE scratch (id int PRIMARY KEY); DROP TABLE scratch",
        ]
    )


@kind("partitions")
def create_partitioned(pick):
    name, key = pick.new_table(), pick.maybe(" PRIMARY KEY", 0.85)
    yield f"CREATE TABLE {name} (id int{key}{_plain_columns(pick)}){pick.partition_by()}"


@kind("partitions", 4)
def create_partition(pick):
    parent, name = pick.table(lambda table: table.partitioning), pick.new_table(PARTITION_NAMES)
    (bound, ids), column = pick.bound(parent), parent.partition_column.name
    if not parent.bound and pick.chance(0.25):
        yield f"CREATE TABLE {name} PARTITION OF {parent} {bound}{pick.partition_by(column)}"
        return
    key = "" if parent.primary_key else pick.maybe(f" (PRIMARY KEY ({column}))", 0.7)
    yield f"CREATE {pick.maybe('UNLOGGED ', 0.03)}TABLE {name} PARTITION OF {parent}{key} {bound}"
    yield pick.insert(parent, ids=ids)


@kind("partitions", 2)
def create_and_attach(pick):
    parent, name = pick.table(lambda table: table.partitioning), pick.new_table(PARTITION_NAMES)
    bound, ids = pick.bound(parent)
    if pick.chance(0.5):
        yield f"CREATE TABLE {name} (LIKE {parent} INCLUDING {pick.one_of(['ALL', 'GENERATED'])})"
    else:
        columns = (
            f"{one.name} {pick.catalog.type_name(one.type)}{' NOT NULL' * one.not_null}"
            for one in reversed(parent.columns)
        )
        yield f"CREATE TABLE {name} ({', '.join(columns)})"
    if pick.chance(0.6):
        yield pick.insert(parent, into=name, ids=ids)
    yield f"ALTER TABLE {parent} ATTACH PARTITION {name} {bound}"


@kind("partitions", 3)
def attach(pick):
    def columns(table):
        return {(column.name, column.type) for column in table.columns}

    parent = pick.table(lambda table: table.partitioning)
    table = pick.table(lambda one: one is not parent and not one.parents and columns(one) == columns(parent))
    bound, ids = pick.bound(parent)
    yield f"DELETE FROM {table} WHERE {parent.partition_column.name} <> ALL ('{{{', '.join(map(str, ids))}}}')"
    yield f"ALTER TABLE {parent} ATTACH PARTITION {table} {bound}"


@kind("partitions", 2)
def detach(pick):
    table = pick.table(lambda table: table.bound)
    how = " FINALIZE" if table.detaching else pick.maybe(" CONCURRENTLY", 0.4 * (not pick.in_transaction))
    yield f"ALTER TABLE {pick.catalog.parent(table)} DETACH PARTITION {table}{how}"


@kind("partitions", 2)
def remove_partition(pick):
    table = pick.table(lambda table: table.name in PARTITION_NAMES)
    yield f"TRUNCATE {table}" if pick.chance(0.35) else _drop(pick, [table])


@kind("inheritance", 2)
def create_child(pick):
    parent = pick.table(lambda table: table.kind == "r" and not table.bound)
    name = pick.new_table(TABLE_NAMES + PARTITION_NAMES[:2])
    yield f"CREATE TABLE {name} (PRIMARY KEY ({pick.id_column(parent).name})) INHERITS ({parent})"
    yield pick.insert(parent, into=name)


@kind("inheritance")
def inherit(pick):
    def columns(table):
        return {(column.name, column.type) for column in table.columns}

    child = pick.table(lambda table: table.kind == "r" and not table.bound)
    parent = pick.table(lambda one: one is not child and one.kind == "r" and columns(one) <= columns(child))
    yield f"ALTER TABLE {child} INHERIT {parent}"


@kind("inheritance")
def disinherit(pick):
    child = pick.table(lambda table: table.parents and not table.bound)
    yield f"ALTER TABLE {child} NO INHERIT {pick.catalog.parent(child)}"


@kind("columns", 4)
def add_column(pick):
    table, (oid, name) = pick.root(), pick.any_type()
    default = f" DEFAULT {pick.literal(oid)}"
    # Volatile, so the table is rewritten.
    rewriting = f"int DEFAULT {pick.number()} + (random() * 0)::int"
    options = [name, name, name, name + default, f"{name} NOT NULL{default}", rewriting]
    if pick.generated_columns:
        options.append(f"bool GENERATED ALWAYS AS ({pick.id_column(table).name} IS NULL) STORED")
    yield f"ALTER TABLE {table} ADD {pick.new_column_name(table)} {pick.one_of(options)}"


@kind("columns", 3)
def drop_column(pick):
    table = pick.root()
    column = pick.own_column(table)
    again = f"ADD {column.name} {pick.one_of([pick.catalog.type_name(column.type), pick.any_type()[1]])}"
    drop = f"ALTER TABLE {table} DROP {column.name}{pick.maybe(' CASCADE', 0.3)}"
    yield from pick.one_of([[drop], [drop], [f"{drop}, {again}"], [drop, f"ALTER TABLE {table} {again}"]])


@kind("columns", 3)
def retype_column(pick):
    table = pick.root()
    column, (oid, name) = pick.own_column(table), pick.any_type()
    changes = [
        pick.one_of(["text", "varchar", 'text COLLATE "POSIX"']),
        f"{pick.one_of(['int', 'bigint'])} USING hashtext({column.name}::text) & 65535",
        f"{name} USING {pick.literal(oid)}",
        f"{pick.catalog.type_name(column.type)} USING {pick.literal(column.type)}",
    ]
    yield f"ALTER TABLE {table} ALTER {column.name} TYPE {pick.one_of(changes)}"


@kind("columns", 2)
def alter_column(pick):
    table = pick.table()
    column = pick.column(table)
    changes = [f"SET DEFAULT {pick.literal(column.type)}", "DROP DEFAULT", "SET NOT NULL", "DROP NOT NULL"]
    yield f"ALTER TABLE {table} ALTER {column.name} {'DROP EXPRESSION' if column.generated else pick.one_of(changes)}"


@kind("columns")
def alter_from_function(pick):
    table = pick.root()
    body = f"ALTER TABLE {table} ADD {pick.new_column_name(table)} int DEFAULT {pick.number()};"
    undone = pick.maybe(" RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN NULL;")
    yield f"DO $$ BEGIN {body}{undone} END $$"


@kind("renames", 2)
def rename_column(pick):
    table = pick.root()
    column, spare = pick.own_column(table), pick.new_column_name(table)
    yield f"ALTER TABLE {table} RENAME {column.name} TO {spare}"
    if pick.chance(0.3):
        other = pick.column(table, lambda one: one is not column)
        yield f"ALTER TABLE {table} RENAME {other.name} TO {column.name}"
        yield f"ALTER TABLE {table} RENAME {spare} TO {other.name}"


@kind("renames", 2)
def rename_table(pick):
    table = pick.table()
    spare = pick.new_table_name(PARTITION_NAMES if table.bound else TABLE_NAMES)
    yield f"ALTER TABLE {table} RENAME TO {spare}"
    if pick.chance(0.4) and table.schema == "public":
        other = pick.table(lambda one: one is not table)
        yield f"ALTER TABLE {other} RENAME TO {table.name}"
        yield f"ALTER TABLE {spare} RENAME TO {other.name}"


@kind("renames", 2)
def move_table(pick):
    table = pick.table(lambda table: table.schema != "public" or pick.chance(0.3))
    yield f"ALTER TABLE {table} SET SCHEMA {'other' if table.schema == 'public' else 'public'}"


@kind("renames")
def alter_schema(pick):
    if "spare" in pick.catalog.schemas:
        yield pick.one_of(["ALTER SCHEMA spare RENAME TO other", "DROP SCHEMA spare CASCADE"])
    else:
        yield "ALTER SCHEMA other RENAME TO spare" if pick.catalog.schemas else "CREATE SCHEMA other"


@kind("keys", 2)
def drop_primary_key(pick):
    table = pick.table(lambda table: table.primary_key and not (table.bound and pick.chance(0.8)))
    yield f"ALTER TABLE {table} DROP CONSTRAINT {table.primary_key.name}{pick.maybe(' CASCADE', 0.3)}"
    if pick.chance(0.7):
        yield f"DELETE FROM {table} WHERE NOT {pick.some_rows(table)}"
        yield f"ALTER TABLE {table} ADD PRIMARY KEY ({_key_columns(pick, table)})"


def _key_columns(pick, table):
    names = [pick.id_column(table).name, *([pick.column(table).name] * pick.chance(0.3))]
    return ", ".join(dict.fromkeys(reversed(names)))


@kind("keys", 3)
def add_primary_key(pick):
    table = pick.table(lambda table: not table.primary_key)
    yield f"ALTER TABLE {table} ADD PRIMARY KEY ({_key_columns(pick, table)}){pick.maybe(' DEFERRABLE', 0.1)}"


@kind("keys")
def replace_primary_key(pick):
    table = pick.table(lambda table: table.primary_key and not table.bound)
    yield f"ALTER TABLE {table} DROP CONSTRAINT {table.primary_key.name}, ADD PRIMARY KEY ({_key_columns(pick, table)})"


@kind("keys", 3)
def set_identity(pick):
    identity = pick.one_of(["DEFAULT", "DEFAULT", "DEFAULT", "FULL", "FULL", "NOTHING"])
    yield f"ALTER TABLE {pick.table()} REPLICA IDENTITY {identity}"


@kind("keys", 2)
def identify_by_index(pick):
    table, index = pick.table(), f"i{pick.number()}"
    how = pick.maybe("CONCURRENTLY ", 0.3 * (not pick.in_transaction and table.kind == "r"))
    yield f"CREATE UNIQUE INDEX {how}{index} ON {table} ({_key_columns(pick, table)})"
    yield f"ALTER TABLE {table} REPLICA IDENTITY USING INDEX {index}"


@kind("keys", 2)
def drop_index(pick):
    table = pick.table(lambda table: any(not index.primary for index in table.indexes))
    index = pick.one_of(index for index in table.indexes if not index.primary)
    yield f"DROP INDEX {pick.maybe('CONCURRENTLY ', 0.4 * (not pick.in_transaction))}{table.schema}.{index.name}"


@kind("keys")
def add_foreign_key(pick):
    table, target = pick.table(lambda table: table.kind == "r"), pick.table(lambda table: table.primary_key)
    yield (
        f"ALTER TABLE {table} ADD CONSTRAINT refers FOREIGN KEY ({pick.id_column(table).name}) "
        f"REFERENCES {target} ON DELETE CASCADE ON UPDATE CASCADE NOT VALID"
    )
    yield f"DELETE FROM {target} WHERE NOT {pick.some_rows(target)}"
    yield f"ALTER TABLE {table} DROP CONSTRAINT refers"


@kind("types", 3)
def create_type(pick):
    name = pick.new_type_name()
    yield pick.one_of(
        [
            f"CREATE TYPE {name} AS ENUM ('sad', 'ok', 'glad')",
            f"CREATE DOMAIN {name} AS {pick.any_type()[1]}",
            f"CREATE TYPE {name} AS (id int, a {pick.any_type()[1]})",
        ]
    )


@kind("types", 2)
def use_type(pick):
    table, used = pick.root(), pick.type_of_kind(pick.one_of("edc"))
    yield f"ALTER TABLE {table} ADD {pick.new_column_name(table)} {used.name} DEFAULT {pick.literal(used.oid)}"


@kind("types")
def create_table_of_type(pick):
    name, used = pick.new_table(), pick.type_of_kind(pick.one_of("edc"))
    if used.relation:
        table = pick.catalog.relations[used.relation]
        yield f"CREATE TABLE {name} OF {used.name} (PRIMARY KEY ({pick.id_column(table).name}))"
        yield pick.insert(table, into=name)
    else:
        yield f"CREATE TABLE {name} (id {used.name} PRIMARY KEY, a text)"
        yield f"INSERT INTO {name} VALUES ({pick.literal(used.oid)})"


@kind("types", 3)
def alter_enum(pick):
    enum = pick.type_of_kind("e")
    label, old = pick.one_of(one for one in _LABELS if one not in enum.labels), pick.one_of(enum.labels)
    changes = [f"RENAME VALUE '{old}' TO '{label}'"] * 2
    if len(enum.labels) < len(_LABELS) - 1:
        changes += [f"ADD VALUE '{label}'", f"ADD VALUE '{label}' BEFORE '{old}'"]
    yield f"ALTER TYPE {enum.name} {pick.one_of(changes)}"


@kind("types", 3)
def alter_composite(pick):
    composite = pick.type_of_kind("c")
    fields = pick.catalog.relations[composite.relation]
    old, new = pick.column(fields).name, pick.new_column_name(fields)
    changes = [f"ADD ATTRIBUTE {new} int", f"DROP ATTRIBUTE {old}", f"RENAME ATTRIBUTE {old} TO {new}"]
    changes += [f"ALTER ATTRIBUTE {old} TYPE text", f"DROP ATTRIBUTE {old} CASCADE, ADD ATTRIBUTE {old} int"]
    yield f"ALTER TYPE {composite.name} {pick.one_of(changes)} CASCADE"


@kind("types")
def alter_domain(pick):
    domain = pick.type_of_kind("d")
    changes = [f"SET DEFAULT {pick.literal(domain.oid)}", "DROP DEFAULT", "ADD CHECK (true)", "DROP NOT NULL"]
    yield f"ALTER DOMAIN {domain.name} {pick.one_of(changes)}"


@kind("types", 2)
def rename_or_drop_type(pick):
    name = pick.type_of_kind(pick.one_of("edc")).name
    yield (
        f"DROP TYPE {name} CASCADE"
        if pick.chance(0.6)
        else f"ALTER TYPE {name} RENAME TO {pick.new_type_name()}"
    )


@kind("triggers", 2)
def create_trigger(pick):
    table = pick.table()
    if pick.chance(0.3):
        yield f"DROP TRIGGER IF EXISTS own ON {table}"
    else:
        function = "suppress_redundant_updates_trigger()"
        yield f"CREATE OR REPLACE TRIGGER own BEFORE UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION {function}"


@kind("triggers", 2)
def disable_triggers(pick):
    table, which = pick.table(), pick.one_of(["ALL", "ALL", "USER"])
    yield AS_SUPERUSER.format(f"ALTER TABLE {table} DISABLE TRIGGER {which}")
    yield f"TRUNCATE {table}" if pick.chance(0.6) else pick.insert(table)
    if pick.chance(0.8):
        yield AS_SUPERUSER.format(f"ALTER TABLE {table} ENABLE TRIGGER {which}")


@kind("triggers")
def act_as_replica(pick):
    yield AS_SUPERUSER.format(f"SET session_replication_role = {pick.one_of(['replica', 'origin'])}")


@kind("publications")
def publish(pick):
    """Other people's publications."""
    name, table = pick.one_of(["theirs1", "theirs2"]), pick.table()
    options = pick.one_of(
        ["publish = 'insert'", "publish_via_partition_root = true", "publish = 'insert, update'"]
    )
    if name in pick.catalog.publications:
        changes = [f"ADD TABLE {table}", f"SET TABLE {table}", f"DROP TABLE {table}", f"SET ({options})"]
        statement = (
            f"DROP PUBLICATION {name}"
            if pick.chance(0.4)
            else f"ALTER PUBLICATION {name} {pick.one_of(changes)}"
        )
    else:
        listed = f"TABLE {table} ({pick.id_column(table).name})"
        what = pick.one_of(
            ["ALL TABLES", f"TABLE {table}", f"TABLE {table}", listed, "TABLES IN SCHEMA public"]
        )
        statement = f"CREATE PUBLICATION {name} FOR {what} WITH ({options})"
    yield AS_SUPERUSER.format(statement)
