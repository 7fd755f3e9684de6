"""Checks of what `init` has installed in the database."""

from collections.abc import Iterator

from bridge.postgres import providers
from bridge.postgres.capture import Capture
from bridge.postgres.installation import publications_of_all_tables, update_due
from bridge.runtime.doctor.findings import Finding
from bridge.tables.schema import quote


def examine(capture: Capture) -> Iterator[Finding]:
    connection, plugin = capture.catalog.connection, capture.catalog.plugin
    if why := update_due(connection):
        admin = providers.detect(connection).admin
        yield Finding(
            "warning",
            why,
            f"Once every bridge of this database runs this release, `walbridge init` as {admin} brings it up to date, "
            "with no snapshot. So does the SQL that `walbridge init --print-sql` prints.",
        )
    if plugin.extension and (found := publications_of_all_tables(connection)):
        yield Finding(
            "warning",
            f"Subscribers stop at the rows of {plugin.name}'s tables, which a publication of all tables carries",
            'Have it name its tables instead, or use postgres.plugin = "pgoutput".',
            subjects=tuple(map(quote, found)),
        )
