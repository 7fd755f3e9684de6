"""Other sessions of a bridge's database, and what they put into its slot."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from bridge.local.stack.postgres_binaries import find_binaries
from bridge.postgres.plugins import PLUGINS
from bridge.postgres.system_catalog import publication_names


def never_waiting(bridge, connection, *statements):
    """Runs statements, and fails if any other session is ever seen to block them."""
    blockers = set()
    with ThreadPoolExecutor(1) as pool, bridge.connect() as observer:
        running = pool.submit(lambda: [connection.execute(statement) for statement in statements])
        while not running.done() and not blockers:
            blockers.update(blockers_of(observer, connection))
        if blockers:
            connection.cancel()
    assert not blockers, f"{statements} waited"
    running.result()


def blockers_of(observer, connection):
    return observer.execute("SELECT pg_blocking_pids(%s)", [connection.info.backend_pid]).fetchone()[0]


def backlog_bytes(bridge, plugin):
    """How much the slot of a stopped bridge would send."""
    with bridge.connect() as connection:
        version = connection.info.server_version
        options = PLUGINS[plugin].start_options(publication_names(bridge.config), version, "UTF8", False)
        return connection.execute(
            "SELECT coalesce(sum(length(data)), 0) "
            "FROM pg_logical_slot_peek_binary_changes(%s, NULL, NULL, VARIADIC %s::text[])",
            [bridge.config.slot, [word for pair in options.items() for word in pair]],
        ).fetchone()[0]


def client(program, *arguments, check=True):
    """Runs pg_dump, pg_restore or psql."""
    binaries = find_binaries()
    done = subprocess.run(
        [binaries.bin / program, *map(str, arguments)],
        env=binaries.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 or not check, done.stderr
    return done


def operations(bridge, table):
    return "".join(change["op"] for change in bridge.changes(table))
