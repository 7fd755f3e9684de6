"""Which outputs take a table, and which of them its state describes first."""

from bridge.config import Config
from bridge.config.outputs import MAIN, OutputConfig
from bridge.config.patterns import PatternSet
from bridge.kafka import formats
from bridge.tables.lifecycle import Status
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

# With only these keys set, an output is the table's changes, all of them, as plain Avro envelopes.
_PLAIN_KEYS = frozenset(
    {
        "name",
        "tables",
        "exclude_tables",
        "profile",
        "message_keys",
        "topic",
        "schema_names",
        "max_topics",
        "transform_folder",
        "heartbeat_seconds",
        "heartbeat_topic",
        "transaction_topic",
    }
)


def mirrored_output(config: Config) -> OutputConfig | None:
    """The output that the mirror reads: the first with `native` Avro envelopes, and a topic for each table."""
    return next((one for one in config.all_outputs if one.profile == "native" and _is_plain(one)), None)


def lead_output(config: Config) -> OutputConfig | None:
    """The output whose topics and numbers the catalog topic and the manifests' table events give."""
    return mirrored_output(config) or (config.format if _is_plain(config.format) else None)


def format_of(output: OutputConfig) -> str:
    """What a topic's consumers must know to read it at all. The checkpoint has the main output's profile."""
    keys = f", {output.keys_as} keys" * (output.keys_as != output.encoding)
    profile = f", {output.profile} profile" * (output.name != MAIN and output.profile != "native")
    return f"{output.encoding} {output.shape}{keys}{profile}"


def side_topics(name: str, output: OutputConfig) -> dict[str, str]:
    """The output's topics that hold no table's rows, by what they hold."""
    topics = {
        "messages": formats.message_topic(name) if output.name == MAIN else None,
        "heartbeats": output.heartbeat_topic or f"__debezium-heartbeat.{name}"
        if output.heartbeat_seconds
        else None,
        "transactions": output.transaction_topic,
    }
    return {kind: topic for kind, topic in topics.items() if topic}


def takes_changes(state: TableState, output: OutputConfig) -> bool:
    """Changes are left to a snapshot that will hold them: the first, and an output's own of a table with no key."""
    if output.shape == "outbox":
        return True
    if state.status is Status.FIRST_SNAPSHOT:
        return False
    is_next = state.wants_snapshot and output.name in state.progress.outputs
    return bool(state.schema.key) or not (is_next or _waits(state, output))


def takes_snapshot(state: TableState, output: OutputConfig) -> bool:
    """An outbox's rows are events, which must not be published twice."""
    is_wanted = not state.progress.outputs or output.name in state.progress.outputs
    return output.shape != "outbox" and is_wanted and not _waits(state, output)


def _waits(state: TableState, output: OutputConfig) -> bool:
    return any(fill.output == output.name for fill in state.unfilled)


def _is_plain(output: OutputConfig) -> bool:
    changed = output.model_dump(exclude_defaults=True).keys() - _PLAIN_KEYS - {"flat", "outbox"}
    topic = output.topic or "{schema}{table}"
    return (
        changed <= {"key_encoding"}
        and output.keys_as == "avro"
        and "{schema}" in topic
        and "{table}" in topic
    )


class Outputs:
    """Applies each output's `tables` and `exclude_tables`."""

    def __init__(self, config: Config) -> None:
        self.all = config.all_outputs
        self.lead = lead_output(config)
        self._patterns = [
            (one, PatternSet(one.tables, 2), PatternSet(one.exclude_tables, 2)) for one in self.all
        ]
        self._by_table: dict[TableName, tuple[OutputConfig, ...]] = {}

    def of(self, table: TableName) -> tuple[OutputConfig, ...]:
        if table not in self._by_table:
            self._by_table[table] = tuple(
                one
                for one, taken, left in self._patterns
                if taken.matches(*table) and not left.matches(*table)
            )
        return self._by_table[table]

    def lead_of(self, table: TableName) -> OutputConfig | None:
        return next((one for one in self.of(table) if one is self.lead), None)

    def is_outbox(self, table: TableName) -> bool:
        """Whether an output publishes its inserts as events, which nothing could bring back."""
        return any(one.shape == "outbox" for one in self.of(table))

    def takes_snapshots(self, table: TableName) -> bool:
        return any(one.shape != "outbox" for one in self.of(table))

    def patterns(self) -> dict[str, PatternSet]:
        """By their keys in the configuration."""
        found = {}
        for one, taken, left in self._patterns:
            if "tables" in one.model_fields_set:
                found[key_name(one, "tables")] = taken
            found[key_name(one, "exclude_tables")] = left
        return found


def key_name(output: OutputConfig, key: str) -> str:
    return f"format.{key}" if output.name == MAIN else f"outputs.{output.name}.{key}"
