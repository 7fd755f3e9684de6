"""The trigger's quick description of an ordinary table says what the general one does."""

from bridge.tables.describe import schema_from

TABLES = """
CREATE TABLE plain (id int PRIMARY KEY);
CREATE TABLE "Varied" (a varchar(5), gone int, b numeric(10, 2) NOT NULL DEFAULT 1.5, c timestamptz DEFAULT now(),
                       d jsonb, e serial, PRIMARY KEY (b, a) INCLUDE (c));
INSERT INTO "Varied" (a) VALUES ('x');
ALTER TABLE "Varied" DROP gone, ADD f date DEFAULT '2020-02-03';
CREATE TABLE log (id int);
CREATE TABLE keyless (id int);
CREATE TABLE with_array (id int PRIMARY KEY, tags text[]);
CREATE TABLE with_child (id int PRIMARY KEY);
CREATE TABLE child (PRIMARY KEY (id)) INHERITS (with_child)"""


def test_both_descriptions_agree(bridge):
    bridge.configure(postgres={"insert_only": ["log"]})
    bridge.init()
    bridge.sql(TABLES)
    rows = bridge.sql(
        """SELECT relname, walbridge.describe_ordinary(b, c.oid), walbridge.describe_table(b, c.oid, ARRAY[c.oid])
           FROM pg_class c, unnest(walbridge.registered()) b
           WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"""
    )
    described = {name: (schema_from(quick), schema_from(general)) for name, quick, general in rows if quick}
    assert set(described) == {"plain", "Varied", "log", "child"}
    for quick, general in described.values():
        assert quick == general
        assert quick.partitions[0].memberships == general.partitions[0].memberships
