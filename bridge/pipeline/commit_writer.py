"""Ends a Kafka transaction: table events, then the commit record, then the commit."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain

from bridge.errors import GapError, Unavailable
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint, Range, encode_commit, encode_table_event
from bridge.pipeline.forecast import RangeForecast
from bridge.pipeline.ports import Ports, Schemas
from bridge.records.batch import PartitionBatch
from bridge.tables.catalog_pages import CatalogPages
from bridge.tables.state import TableEvent, TableState

log = logging.getLogger(__name__)


def registry_lost(subject: str, schema_id: int | None) -> GapError:
    return GapError(
        f"The registry no longer has schema {schema_id} under {subject}, so consumers cannot read its records.",
        "Check that the role may read that subject. Restore the registry's storage or point registry.url at it; "
        "otherwise run `walbridge rebuild`.",
    )


class CommitWriter:
    """Writes the bridge's own two topics. `checkpoint` is the last one that it has committed."""

    def __init__(
        self, name: str, ports: Ports, checkpoint: Checkpoint, stored: Iterable[TableState] = ()
    ) -> None:
        self.checkpoint = checkpoint
        self._pages = CatalogPages(stored)
        self._ports = ports
        self._forecast = RangeForecast()
        self._commits = formats.commits_topic(name)
        self._catalog = formats.catalog_topic(name)
        self._commit_id = self._register(f"{self._commits}-value", "commit")
        self._catalog_id = self._register(f"{self._catalog}-value", "catalog")
        self._catalog_key_id = self._register(f"{self._catalog}-key", "catalog-key")
        key_id = self._register(f"{self._commits}-key", "bridge-key")
        self.key = formats.encode_fixed("bridge-key", key_id, {"name": name})

    def send(self, batch: PartitionBatch) -> None:
        """Every record that a manifest lists comes this way."""
        self._forecast.add(batch)
        self._ports.sink.send(batch)

    def commit(
        self,
        checkpoint: Checkpoint,
        events: list[TableEvent],
        incomplete: Collection[str],
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        sink = self._ports.sink
        for event in chain.from_iterable(map(self._pages.split, events)):
            schema = event.state.schema
            key = {"schema": schema.namespace, "table": schema.name}
            sink.send_state(
                self._catalog,
                formats.encode_fixed("catalog-key", self._catalog_key_id, key),
                encode_table_event(self._catalog_id, event),
            )
        checkpoint = replace(
            checkpoint, sequence=self.checkpoint.sequence + 1, written_at=self._ports.now_us()
        )

        def send_manifest(ranges: list[Range]) -> None:
            record = encode_commit(self._commit_id, checkpoint, ranges, events, list(incomplete), outputs)
            sink.send_state(self._commits, self.key, record)

        # Table events are not kept, so their transaction could not be written again.
        ranges = None if events else self._send_with_records(send_manifest)
        if ranges is None:
            ranges = sink.flush()
            send_manifest(ranges)
        sink.commit()
        self.checkpoint = checkpoint
        self._forecast.ended(ranges)
        self._end_if_resent()

    def check_registry(self, schemas: Schemas) -> None:
        subject = f"{self._commits}-value"
        if not schemas.holds(subject, formats.load_schema("commit"), self._commit_id):
            raise registry_lost(subject, self._commit_id)

    def _send_with_records(self, send_manifest: Callable[[list[Range]], None]) -> list[Range] | None:
        """Saves two round trips. Returns the ranges, or None if the transaction still lacks its manifest."""
        foreseen = self._forecast.ranges()
        if not foreseen:
            return None
        send_manifest(foreseen)
        found = self._ports.sink.flush()
        if found == foreseen:
            return found
        topics = sorted({one.topic for one in found if one not in foreseen})
        log.info("records lay at unforeseen offsets; writing them again", extra={"topics": topics})
        self._write_again(found)
        return None

    def _write_again(self, found: list[Range]) -> None:
        """Readers take a transaction's one manifest at its word, so a wrong one goes with its transaction."""
        batches = self._forecast.batches
        self._abort()
        self._forecast.ended(found)
        for batch in batches:
            self.send(batch)

    def _abort(self) -> None:
        """A late copy of this request would take the records out of the next transaction, but not its manifest."""
        self._ports.sink.abort()
        if self._ports.sink.end_was_resent():
            raise Unavailable(
                "Kafka took an abort only when asked again, and the first request may still arrive.",
                "Nothing was lost. A new start shuts that request out.",
            )

    def _end_if_resent(self) -> None:
        """A late copy of the request would commit whatever the next transaction holds by then. Only a new
        epoch voids it, and only a new start may take one: another instance may be leading by now."""
        if self._ports.sink.end_was_resent():
            raise Unavailable(
                "Kafka took a commit only when asked again, and the first request may still arrive.",
                "The commit stands. A new start shuts that request out.",
            )

    def _register(self, subject: str, schema: str) -> int:
        return self._ports.schemas.register(subject, formats.load_schema(schema))
