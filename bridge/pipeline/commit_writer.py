"""Ends a Kafka transaction: table events, then the commit record, then the commit."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain

from bridge.errors import GapError, Unavailable
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint, encode_commit, encode_table_event
from bridge.pipeline.ports import Ports, Schemas
from bridge.tables.catalog_pages import CatalogPages
from bridge.tables.state import TableEvent, TableState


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
        self._commits = formats.commits_topic(name)
        self._catalog = formats.catalog_topic(name)
        self._commit_id = self._register(f"{self._commits}-value", "commit")
        self._catalog_id = self._register(f"{self._catalog}-value", "catalog")
        self._catalog_key_id = self._register(f"{self._catalog}-key", "catalog-key")
        key_id = self._register(f"{self._commits}-key", "bridge-key")
        self.key = formats.encode_fixed("bridge-key", key_id, {"name": name})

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
        ranges = sink.flush()
        checkpoint = replace(
            checkpoint, sequence=self.checkpoint.sequence + 1, written_at=self._ports.now_us()
        )
        record = encode_commit(self._commit_id, checkpoint, ranges, events, list(incomplete), outputs)
        sink.send_state(self._commits, self.key, record)
        sink.commit()
        self.checkpoint = checkpoint
        self._end_if_resent()

    def check_registry(self, schemas: Schemas) -> None:
        subject = f"{self._commits}-value"
        if not schemas.holds(subject, formats.load_schema("commit"), self._commit_id):
            raise registry_lost(subject, self._commit_id)

    def _end_if_resent(self) -> None:
        """A late copy of the request would commit whatever the next transaction holds by then. Only a new
        epoch voids it, and only a new start may take one: another instance may be leading by now."""
        if self._ports.sink.commit_was_resent():
            raise Unavailable(
                "Kafka took a commit only when asked again, and the first request may still arrive.",
                "The commit stands. A new start shuts that request out.",
            )

    def _register(self, subject: str, schema: str) -> int:
        return self._ports.schemas.register(subject, formats.load_schema(schema))
