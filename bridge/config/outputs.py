"""The keys of an output: `[format]`, which is the main one, and each `[[outputs]]`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bridge.config.fields import (
    FoldCase,
    Name,
    Section,
    TablePattern,
    TablePatterns,
    Words,
    must_match,
    split_commas,
)
from bridge.config.topic_template import TopicTemplate

MAIN = "main"
MODES = ("decimals", "times", "binary", "intervals", "hstore")


def _is_rewrite(pair: tuple[str, str]) -> tuple[str, str]:
    TopicTemplate.parse(pair[1], pair[0])
    return pair


Encoding = Literal["avro", "json", "json_with_schema", "text"]
Operation = Literal["c", "u", "d", "t"]
DeleteMode = Literal[
    "delete-to-tombstone", "tombstone", "null-with-tombstone", "drop", "rewrite", "rewrite-with-tombstone"
]
TimeMode = Literal[
    "adaptive", "adaptive_time_microseconds", "connect", "microseconds", "nanoseconds", "isostring"
]
# A regular expression and its replacement.
Rewrite = Annotated[tuple[str, str], AfterValidator(_is_rewrite)]
Text = Annotated[str, Field(min_length=1)]
TopicName = Annotated[
    str,
    must_match(r"[A-Za-z0-9._-]{1,249}", "it must be 1 to 249 letters, digits, dots, dashes or underscores"),
]
Hook = Annotated[str, must_match(r"\w+(\.\w+)*:\w+", "it must be module:function, such as hooks:products")]
AddedFields = Annotated[
    tuple[Annotated[str, must_match(r"(\w+\.)?\w+(:[^:]+)?", "each must be [struct.]field[:alias]")], ...],
    BeforeValidator(split_commas),
]


class Flat(Section):
    """Fields are added, then kept or dropped, then masked, then renamed."""

    deletes: Annotated[DeleteMode, FoldCase] = Field(
        "delete-to-tombstone", description="What a delete and its tombstone become."
    )
    add_fields: AddedFields = Field(
        (), description="Fields of the envelope to add, as `[struct.]field[:alias]`."
    )
    add_headers: AddedFields = Field((), description="The same, as headers.")
    field_prefix: str = Field("__", description="Goes before the name of each added field.")
    header_prefix: str = Field("__", description="Goes before the name of each added header.")
    keep: Words = Field((), description="If set, the only fields of the value.")
    drop: Words = Field(
        (), description="Fields to leave out of the value. With `?` after it, a table may lack one."
    )
    mask: dict[Text, str] = Field(
        {}, description='For each field, the text that replaces its values. `""` is the zero of its type.'
    )
    rename: dict[Text, Text] = Field(
        {}, description="For each field, its new name. Other keys use the old one."
    )

    @model_validator(mode="after")
    def _names_stay_apart(self) -> "Flat":
        if len(set(self.rename.values())) < len(self.rename):
            raise ValueError("`rename` gives two fields the same name")
        return self


class Outbox(Section):
    id_column: Text = Field("id", description="Becomes the header `id`.")
    key_column: Text = Field("aggregateid", description="Becomes the key.")
    payload_column: Text = Field("payload", description="Becomes the value.")
    timestamp_column: Text | None = Field(None, description="Becomes the record's timestamp.")
    partition_column: Text | None = Field(None, description="Holds the number of the record's partition.")
    headers: dict[Text, Text] = Field({}, description="For each further header, its column.")
    fields: dict[Text, Text] = Field(
        {}, description="For each field, its column. With any, the value is a record: `payload`, then these."
    )
    on_missing_column: Annotated[Literal["stop", "ignore"], FoldCase] = Field(
        "stop", description="For a column of `headers`, `fields` or `partition_column` that the table lacks."
    )
    expand_json: bool = Field(False, description="Write a JSON payload as an object, not as one string.")
    keep_json_nulls: bool = Field(False, description="Keep the nulls of an expanded payload.")
    tombstone_on_empty: bool = Field(False, description="A NULL or blank payload becomes a tombstone.")
    on_update: Annotated[Literal["warn", "stop"], FoldCase] = Field(
        "warn", description="An update publishes nothing. It is logged, or stops the bridge."
    )
    message_prefixes: Words = Field(
        (),
        description="Logical messages with these prefixes hold an outbox row as JSON. `*` stands for any text.",
    )
    keep_message_nulls: bool = Field(False, description="Keep the nulls of such a message.")


class OutputConfig(Section):
    name: Name = Field(MAIN, description="Names the output. `[format]` is `main`; each other needs its own.")
    tables: TablePatterns = Field(("*.*",), description="Which of the captured tables this output takes.")
    exclude_tables: TablePatterns = Field((), description="Tables to leave out although `tables` matches.")
    profile: Annotated[Literal["native", "debezium"], FoldCase] = Field(
        "native", description="The schemas and values of records."
    )
    encoding: Annotated[Encoding, FoldCase] = Field(
        "avro", description="How values are written. `text` is for an outbox's payload or a hook's value."
    )
    key_encoding: Annotated[Encoding, FoldCase] | None = Field(
        None, description="How keys are written. Default: as values are."
    )
    shape: Annotated[Literal["envelope", "flat", "outbox"], FoldCase] = Field(
        "envelope", description="A value is the whole change, the row alone, or an outbox row's payload."
    )
    transform: Hook | None = Field(
        None, description="A Python function from one change to no, one or several records."
    )
    transform_folder: Path = Field(
        Path(), description="Where the module of `transform` is looked for, before the installed packages."
    )
    topic: Text | None = Field(
        None,
        description="A template with `{name}`, `{output}`, `{database}`, `{schema}`, `{table}`, `{value}` and "
        "the groups of `topic_regex`, such as `{1}`. Default: `{name}.{schema}.{table}`, and "
        "`outbox.event.{value}` for an outbox.",
    )
    topic_regex: Text | None = Field(
        None,
        description="Must match the whole of `<name>.<schema>.<table>`, or of the value of `topic_column`, "
        "for `topic` to apply.",
    )
    topic_column: Text | None = Field(
        None, description="The column whose value is `{value}`. Default for an outbox: `aggregatetype`."
    )
    topic_rewrites: tuple[Rewrite, ...] = Field(
        (), description="Pairs of a regular expression and its replacement, applied in turn to the topic."
    )
    max_topics: int = Field(
        100, ge=1, le=100_000, description="The most topics whose names may come from data or from a hook."
    )
    schema_names: Annotated[Literal["table", "topic"], FoldCase] = Field(
        "table", description="Schemas are named after `<name>.<schema>.<table>`, or after the topic."
    )
    message_keys: dict[TablePattern, Words] = Field(
        {}, description="For each table, the columns of the Kafka key, in place of the row's key."
    )
    key_field: Text | None = Field(None, description="The key is this field's bare value, not a record.")
    key_table_field: Text | None = Field(
        None,
        description="A last field of the key that holds `<name>.<schema>.<table>`, which keeps the keys of "
        "tables in one topic apart.",
    )
    key_table_rewrite: Rewrite | None = Field(
        None, description="A regular expression and its replacement, for the value of `key_table_field`."
    )
    decimals: Annotated[Literal["precise", "double", "string", "number"], FoldCase] = Field(
        "precise",
        description="Debezium's `decimal.handling.mode`. `number` is `precise` with JsonConverter's "
        "`decimal.format=NUMERIC`.",
    )
    times: Annotated[TimeMode, FoldCase] = Field("adaptive", description="Debezium's `time.precision.mode`.")
    binary: Annotated[Literal["bytes", "base64", "base64-url-safe", "hex"], FoldCase] = Field(
        "bytes", description="Debezium's `binary.handling.mode`."
    )
    intervals: Annotated[Literal["numeric", "string"], FoldCase] = Field(
        "numeric", description="Debezium's `interval.handling.mode`."
    )
    hstore: Annotated[Literal["json", "map"], FoldCase] = Field(
        "json", description="Debezium's `hstore.handling.mode`."
    )
    bigints: Annotated[Literal["number", "string"], FoldCase] = Field(
        "number", description="How `native` JSON has a `bigint`. JavaScript rounds numbers beyond 2^53."
    )
    null_as_default: bool = Field(
        False, description="Write a column's default in place of NULL, as Kafka Connect's converters do."
    )
    tombstones: bool = Field(True, description="Follow each delete with a tombstone.")
    skip_operations: Annotated[tuple[Annotated[Operation, FoldCase], ...], BeforeValidator(split_commas)] = (
        Field((), description="Changes to leave out: any of `c`, `u`, `d` and `t`.")
    )
    reread_toast: bool = Field(
        False, description="Read an unchanged TOAST value from the table. It may be newer than the change."
    )
    heartbeat_seconds: float = Field(
        0, ge=0, le=31_536_000, description="The time between Debezium's heartbeat records. 0 writes none."
    )
    heartbeat_topic: TopicName | None = Field(None, description="Default: `__debezium-heartbeat.<name>`.")
    transaction_topic: TopicName | None = Field(
        None, description="The topic for Debezium's `BEGIN` and `END` records. Off unless set."
    )
    flat: Flat = Field(default_factory=lambda: Flat.model_validate({}), description="For flat rows.")
    outbox: Outbox = Field(default_factory=lambda: Outbox.model_validate({}), description="For an outbox.")

    @property
    def keys_as(self) -> Encoding:
        return self.key_encoding or self.encoding

    @property
    def needs_registry(self) -> bool:
        return "avro" in (self.encoding, self.keys_as)

    @property
    def route_column(self) -> str | None:
        """The column that a record's topic comes from, if any."""
        return self.topic_column or ("aggregatetype" if self.shape == "outbox" else None)

    def _is_set(self, key: str) -> bool:
        default = type(self).model_fields[key].get_default(call_default_factory=True)
        return bool(getattr(self, key) != default)

    @model_validator(mode="after")
    def _keys_agree(self) -> "OutputConfig":
        needs = {
            "flat": (self.shape == "flat", '`shape = "flat"`'),
            "outbox": (self.shape == "outbox", '`shape = "outbox"`'),
            "topic_regex": (self.topic is not None, "`topic`, which is its replacement"),
            "key_table_rewrite": (self.key_table_field is not None, "`key_table_field`"),
            "heartbeat_topic": (self.heartbeat_seconds > 0, "`heartbeat_seconds`"),
            **dict.fromkeys(MODES, (self.profile == "debezium", '`profile = "debezium"`')),
        }
        for key, (is_met, what) in needs.items():
            if self._is_set(key) and not is_met:
                raise ValueError(f"`{key}` needs {what}")
        for key in ("key_field", "key_table_field") if self.shape == "outbox" else ():
            if self._is_set(key):
                raise ValueError(f"an outbox's key is `outbox.key_column`, so leave out `{key}`")
        if self.bigints == "string" and (self.profile != "native" or self.needs_registry):
            raise ValueError('`bigints = "string"` needs `profile = "native"`, and no Avro')
        if self.decimals == "number" and self.needs_registry:
            raise ValueError('`decimals = "number"` needs JSON, and no Avro')
        if self.key_field and self.key_table_field:
            raise ValueError("a bare key has no room for `key_table_field`, so leave out that or `key_field`")
        if self.encoding == "text" and self.shape != "outbox" and not self.transform:
            raise ValueError('`encoding = "text"` needs `shape = "outbox"` or a `transform`')
        if self.topic is not None:
            TopicTemplate.parse(self.topic, self.topic_regex, has_value=self.route_column is not None)
        is_fixed = self.topic and not self.topic_regex and "{value}" not in self.topic
        if self.topic_column and is_fixed and self.shape != "outbox":
            raise ValueError("`topic` has no `{value}`, so `topic_column` would pick nothing")
        for regex, replacement in self.topic_rewrites:
            try:
                TopicTemplate.parse(replacement, regex)
            except ValueError as error:
                raise ValueError(str(error).replace("`topic`", "a replacement in `topic_rewrites`")) from None
        if self.outbox.expand_json and self.profile == "native" and self.encoding != "json":
            raise ValueError('`outbox.expand_json` needs `encoding = "json"` or `profile = "debezium"`')
        if not self.tables and not self.outbox.message_prefixes:
            raise ValueError("`tables` is empty, so the output would take nothing")
        return self
