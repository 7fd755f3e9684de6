"""What would go missing with no error: a slot held back or idle, children's rows, shared keys, compacted values."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.kafka.clients import Clients
from bridge.kafka.state import StateReader
from bridge.kafka.topics import KafkaTopics
from bridge.postgres.capture import Capture
from bridge.postgres.connection import one_value
from bridge.postgres.inheritance import Inheritance
from bridge.postgres.standby_slots import held_back
from bridge.runtime.doctor.findings import Finding
from bridge.runtime.preview import Preview
from bridge.tables.schema import TableName, quote


def examine(capture: Capture, preview: Preview) -> Iterator[Finding]:
    connection = capture.catalog.connection
    if obstacle := held_back(connection, capture.config.slot):
        yield Finding("failed", obstacle.cause, obstacle.remedy)
    idle = one_value(connection, "SELECT current_setting('idle_replication_slot_timeout', true)")
    if idle not in (None, "0"):
        yield Finding(
            "warning",
            f"idle_replication_slot_timeout is {idle}: a bridge that is stopped for longer loses its slot.",
            "Keep it well above your longest outage, or set it to 0 and rely on max_slot_wal_keep_size.",
        )
    for parent in Inheritance(connection, capture.selection).left_out():
        yield Finding(
            "warning",
            "Rows in inheritance children that are not selected are missing from the topics of",
            "To publish them under the parent's name, add the parent to postgres.include_children.",
            (str(parent),),
        )
    yield from _shared_keys(capture, preview)
    yield from _compacted_values(capture, preview)


def _shared_keys(capture: Capture, preview: Preview) -> Iterator[Finding]:
    tables_by_topic = Counter(
        preview.topic(output, schema.table)
        for schema in preview.schemas
        for output in capture.selection.outputs.of(schema.table)
        if schema.key and not (output.key_table_field or output.route_column or output.transform)
    )
    if shared := tuple(topic for topic, tables in tables_by_topic.items() if tables > 1):
        yield Finding(
            "warning",
            "One table's row or tombstone replaces another's that has the same key, in the shared topics",
            "Set the output's key_table_field, unless no key can be in two of the tables.",
            shared,
        )


def _compacted_values(capture: Capture, preview: Preview) -> Iterator[Finding]:
    config = capture.config
    compacted = _existing_topics(config)
    by_default = "compact" in str(config.kafka.topic_config.get("cleanup.policy", ""))
    for schema in preview.schemas:
        exposed = (
            compacted.get((schema.table, output.name), by_default)
            for output in capture.selection.outputs.of(schema.table)
            if not output.reread_toast and output.shape != "outbox"
        )
        if not any(exposed) or capture.selection.is_insert_only(schema.table):
            continue
        # Under FULL the old row supplies the value, and a key always comes whole.
        rows = capture.catalog.connection.execute(
            """SELECT DISTINCT attname::text FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
               WHERE pg_class.oid = ANY (%s::oid[]) AND reltoastrelid <> 0 AND relreplident <> 'f'
                 AND attnum > 0 AND attstorage <> 'p' AND NOT attisdropped""",
            [[part.id for part in schema.partitions]],
        )
        toastable = {name for (name,) in rows} - set(schema.key)
        with suppress(BridgeError):
            names = [column.name for column in preview.layout(schema).columns if column.name in toastable]
            subjects = tuple(f"{schema.table}.{quote(name)}" for name in names)
            if subjects:
                yield Finding(
                    "warning",
                    "An update that leaves a large (TOASTed) value alone does not carry it, and compaction then "
                    "removes the last record that did. A reader that starts later loses such values of",
                    "Give the topics cleanup.policy=delete, or on pgoutput give the tables REPLICA IDENTITY FULL. "
                    "Or set the output's reread_toast.",
                    subjects,
                )


def _existing_topics(config: Config) -> dict[tuple[TableName, str], bool]:
    """Whether each table's topic in each output is compacted. Kafka's own checks say why it does not answer."""
    with suppress(BridgeError):
        clients = Clients(config)
        topics = KafkaTopics(clients)
        states = StateReader(clients, topics).tables(fenced=False)
        names = {
            (table, one.name): one.topic.name
            for table, state in states.items()
            for one in state.outputs
            if one.topic and topics.exists(one.topic.name)
        }
        settings = topics.settings(set(names.values()))
        return {place: "compact" in settings[name].get("cleanup.policy", "") for place, name in names.items()}
    return {}
