"""What the first release leaves behind for the present code."""

import signal
from pathlib import Path

from tests.support.releases import release

SCRIPTS = Path(__file__).with_name("first_release")
BIG_ROWS = 2000

TABLES = f"""
CREATE TABLE accounts (id int PRIMARY KEY, owner text, balance int);
INSERT INTO accounts VALUES (1, 'ann', 10), (2, 'bo', 20), (3, 'cy', 30);
CREATE TABLE big (id int PRIMARY KEY, label text);
INSERT INTO big SELECT n, 'row ' || n FROM generate_series(1, {BIG_ROWS}) n;
"""


def leave_half_a_snapshot(bridge):
    """`big` must be due for a snapshot. The limit leaves time for a commit in the middle of it."""
    bridge.configure(snapshot={"chunk_rows": 100, "max_rows_per_second": 200})
    command = (SCRIPTS / "die_in_snapshot.py", "run", "--until-caught-up", "-c", bridge.config_file)
    release().python(*command, expect=-signal.SIGKILL)
    bridge.configure(snapshot={"chunk_rows": None, "max_rows_per_second": None})
