"""docs/guides/search-index.md, with its output and its example."""

import re
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing

from tests.support.bridge import ROOT
from tests.support.waiting import wait_for

LONG = "(SELECT 'steel ' || string_agg(md5(n::text), ' ') FROM generate_series(1, 300) n)"


def test_the_index_follows_the_table_and_is_built_again_after_a_truncate(make_bridge, tmp_path):
    page = (ROOT / "docs/guides/search-index.md").read_text(encoding="utf-8")
    (output,) = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])["outputs"]
    bridge = make_bridge("pgoutput")

    def index_equals_table(version):
        file, topic = tmp_path / f"{version}.db", f"{bridge.name}.{version}.products"
        example = [sys.executable, ROOT / "examples/search_index.py", bridge.kafka, topic, file, "--once"]
        subprocess.run(example, check=True, timeout=120)
        with closing(sqlite3.connect(file)) as index:
            indexed = index.execute("SELECT rowid, name, description FROM products ORDER BY 1").fetchall()
        return indexed == bridge.sql("SELECT id, name, description FROM products ORDER BY 1")

    bridge.sql(
        "CREATE TABLE products (id int PRIMARY KEY, name text, description text, cost numeric)",
        f"INSERT INTO products VALUES (1, 'kettle', {LONG}, 9), (2, 'mug', 'blue', 2), (3, 'tea', NULL, 1)",
    )
    bridge.catch_up()
    bridge.configure(outputs=[output | {"topic": f"{bridge.name}.v1.{{table}}"}])
    bridge.catch_up()
    bridge.sql(
        "UPDATE products SET name = 'large kettle' WHERE id = 1",
        "UPDATE products SET id = 4 WHERE id = 2",
        "DELETE FROM products WHERE id = 3",
    )
    bridge.catch_up()
    # Kafka makes a transaction's partitions visible a moment after its commit.
    wait_for(lambda: index_equals_table("v1"), "the index to equal the table")

    bridge.sql("TRUNCATE products", "INSERT INTO products VALUES (5, 'grinder', 'manual', 30)")
    bridge.configure(outputs=[output | {"topic": f"{bridge.name}.v2.{{table}}"}])
    bridge.catch_up()
    wait_for(lambda: index_equals_table("v2"), "the new index to equal the table")
