"""What each setting becomes. benchmarks.compare_debezium.imported holds the results against Debezium."""

import re

import pytest

from bridge.errors import BridgeError, ConfigError
from tests.importing.support import AVRO, FLATTEN, JSON, KAFKA, OUTBOX, PLAIN_JSON, STRING, chain, on_topics

LOGICAL = "io.debezium.transforms.ByLogicalTableRouter"
DECODE = "io.debezium.connector.postgresql.transforms.DecodeLogicalDecodingMessageContent"
ROUTE = (f"{KAFKA}RegexRouter", {"regex": r"store\.(?<s>\w+)\.(.*)", "replacement": "${s}-$21"})


def value_at(config, path):
    for name in path.split("."):
        config = config.outputs[int(name)] if name.isdigit() else getattr(config, name)
    return config


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {},
            {
                "name": "store",
                "postgres.tables": ("*.*",),
                "postgres.publication": "dbz_publication",
                "postgres.publication_optional": True,
                "format.profile": "debezium",
                "format.null_as_default": True,
                "format.skip_operations": ("t",),
            },
        ),
        (
            {"topic.prefix": None, "database.server.name": "old", "table.whitelist": "a.b"},
            {"name": "old", "postgres.tables": ("a.b",)},
        ),
        ({"table.whitelist": "nothing*"}, {"postgres.tables": ("*.*",)}),
        (
            {"schema.include.list": "a", "table.include.list": r".*\.t[0-9],b.u", "table.blacklist": "a.t1"},
            {"postgres.tables": ("a./t[0-9]/",), "postgres.exclude_tables": ("a.t1",)},
        ),
        (
            {"column.exclude.list": r"a\.b\.(c|d)", "message.key.columns": "a.b:e,f;a.g:h"},
            {
                "columns.exclude": ("a.b.c", "a.b.d"),
                "format.message_keys": {"a.b": ("e", "f"), "a.g": ("h",)},
            },
        ),
        ({"plugin.name": "wal2json"}, {"postgres.plugin": "pgoutput", "postgres.publication": None}),
        ({"publication.autocreate.mode": "disabled"}, {"postgres.publication_optional": False}),
        ({"snapshot.mode": "no_data"}, {"snapshot.mode": "never"}),
        (
            {"table.include.list": "a.b,a.c", "snapshot.include.collection.list": "a.b"},
            {"snapshot.exclude_tables": ("a.c",)},
        ),
        ({"skipped.operations": "d"}, {"format.skip_operations": ("d",)}),
        ({"skipped.operations": "none"}, {"format.skip_operations": ()}),
        (
            {
                "decimal.handling.mode": "STRING",
                "time.precision.mode": "connect",
                "binary.handling.mode": "hex",
            },
            {"format.decimals": "string", "format.times": "connect", "format.binary": "hex"},
        ),
        ({"value.converter.decimal.format": "NUMERIC"}, {"format.decimals": "number"}),
        ({"value.converter.replace.null.with.default": "false"}, {"format.null_as_default": False}),
        (
            {"heartbeat.interval.ms": "1500", "heartbeat.action.query": "SELECT 1"},
            {"format.heartbeat_seconds": 1.5, "postgres.heartbeat_query": "SELECT 1"},
        ),
        (
            {"provide.transaction.metadata": "true"}
            | chain(a=(ROUTE[0], {"regex": "(.*)", "replacement": "x.$1"})),
            {"format.transaction_topic": "x.store.transaction"},
        ),
        (
            {"topic.creation.default.partitions": "6", "topic.creation.default.cleanup.policy": "compact"},
            {"kafka.partitions": 6, "kafka.topic_config": {"cleanup.policy": "compact"}},
        ),
        (chain(a=ROUTE), {"format.topic_rewrites": ((r"store\.(?P<s>\w+)\.(.*)", "{s}-{2}1"),)}),
        (
            chain(a=(LOGICAL, {"topic.regex": ".*", "topic.replacement": "all", "key.field.name": "of"})),
            {"format.key_table_field": "of", "format.topic_rewrites": ((".*", "all"),)},
        ),
        (chain(a=FLATTEN), {"format.shape": "flat", "format.flat.deletes": "tombstone"}),
        (
            chain(a=(FLATTEN, {"delete.handling.mode": "rewrite", "drop.tombstones": "false"})),
            {"format.flat.deletes": "rewrite-with-tombstone"},
        ),
        (
            chain(
                a=(FLATTEN, {"add.fields": "op, lsn : at", "add.fields.prefix": ""}),
                b=(f"{KAFKA}ReplaceField$Value", {"renames": "email:mail", "blacklist": "ssn"}),
                c=(f"{KAFKA}MaskField$Value", {"fields": "mail", "replacement": "***"}),
                d=(f"{KAFKA}ExtractField$Key", {"field": "id"}),
            ),
            {
                "format.flat.add_fields": ("op", "lsn:at"),
                "format.flat.field_prefix": "",
                "format.flat.drop": ("ssn?",),
                "format.flat.mask": {"email?": "***"},
                "format.flat.rename": {"email": "mail"},
                "format.key_field": "id",
            },
        ),
        (
            {"value.converter": STRING}
            | chain(
                a=(
                    OUTBOX,
                    {
                        "route.by.field": "kind",
                        "route.topic.replacement": "${routedByValue}.events",
                        "table.fields.additional.placement": "type:header:eventType,n:partition",
                    },
                )
            ),
            {
                "format.encoding": "text",
                "format.topic": "{value}.events",
                "format.topic_column": "kind",
                "format.outbox.headers": {"eventType": "type"},
                "format.outbox.partition_column": "n",
            },
        ),
        (
            {"message.prefix.include.list": "out.*"} | chain(a=DECODE, b=OUTBOX),
            {"format.outbox.message_prefixes": ("out*",)},
        ),
        (
            on_topics(r"store\.public\.outbox") | chain(events=(OUTBOX, {"predicate": "p"})),
            {
                "format.shape": "envelope",
                "format.exclude_tables": ("public.outbox",),
                "0.name": "events",
                "0.shape": "outbox",
                "0.tables": ("public.outbox",),
            },
        ),
        (
            {"table.include.list": "a.b,a.c"}
            | on_topics(".*b")
            | chain(a=(f"{KAFKA}Filter", {"predicate": "p", "negate": "true"})),
            {"format.tables": ("a.b",), "postgres.exclude_tables": ("a.c",)},
        ),
    ],
)
def test_counterparts(imported, settings, expected):
    config = imported(PLAIN_JSON | settings).config
    assert {path: value_at(config, path) for path in expected} == expected


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        (chain(own="com.example.Own"), "transforms.own: com.example.Own"),
        (chain(own="com.example.ExtractNewRecordState"), "transforms.own"),
        (chain(f=("io.debezium.transforms.Filter", {"language": "jsr223.groovy"})), "it runs a script"),
        (chain(m=(f"{KAFKA}MaskField$Value", {"fields": "a"})), "transforms.m"),
        (chain(x=(f"{KAFKA}ExtractField$Value", {"field": "after"})), "transforms.x"),
        (chain(d=DECODE), "transforms.d"),
        (chain(r=(ROUTE[0], {"regex": "[a-z&&[^b]]", "replacement": "x"})), "transforms.r"),
        (chain(r=(ROUTE[0], {"regex": "a", "replacement": "$1"})), "transforms.r"),
        ({"value.converter": "io.confluent.connect.protobuf.ProtobufConverter"}, "value.converter"),
        ({"value.converter": STRING}, "value.converter"),
        (
            {"value.converter": AVRO, "value.converter.value.subject.name.strategy": "a.RecordNameStrategy"},
            "value.converter.value.subject.name.strategy",
        ),
        (
            {
                "value.converter": AVRO,
                "value.converter.value.schema.id.serializer": "a.HeaderSchemaIdSerializer",
            },
            "value.converter.value.schema.id.serializer",
        ),
        ({"table.exclude.list": "(?s)a.b"}, "table.exclude.list"),
        ({"column.exclude.list": "a.b.(?i:c)"}, "column.exclude.list"),
        ({"header.converter": JSON}, "header.converter"),
        ({"column.mask.hash.SHA-256.with.salt.abc": "a.b.c"}, "column.mask.hash.SHA-256.with.salt"),
        ({"column.truncate.to.5.chars": "a.b.c"}, "column.truncate.to.5.chars"),
        ({"column.include.list": "a.b.c"}, "column.include.list"),
        ({"converters": "own"}, "converters"),
        ({"snapshot.mode": "initial_only"}, "snapshot.mode"),
        ({"decimal.handling.mode": "number"}, "decimal.handling.mode"),
        ({"producer.override.partitioner.class": "a.B"}, "partitioner.class"),
        ({"table.include.list": r"(a)\.\1"}, "table.include.list"),
    ],
)
def test_a_setting_with_no_counterpart_is_refused_by_name_or_left_to_a_hook(
    imported, tmp_path, settings, name
):
    with pytest.raises(BridgeError, match=re.escape(name)) as error:
        imported(settings)
    assert not isinstance(error.value, ConfigError) and not list(tmp_path.rglob("*.toml"))
    partial = imported(settings, partial=True)
    assert name in partial.report and partial.config.format.transform == "walbridge_hooks:transform"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"topic.prefix": None}, "topic.prefix is missing"),
        ({"database.hostname": ""}, "database.hostname is missing"),
        ({"tombstones.on.delete": "maybe"}, "none of true, false"),
        ({"heartbeat.interval.ms": "1s"}, "not a whole number"),
        ({"table.include.list": "orders"}, "no name of the form schema.table"),
        ({"transforms": "a"}, "transforms.a.type is missing"),
    ],
)
def test_what_debezium_could_not_run_either_is_an_error(imported, settings, words):
    with pytest.raises(ConfigError, match=words):
        imported(settings)


def test_no_setting_is_passed_over_in_silence(imported):
    names = ["tasks.max", "max.batch.size", "slot.retry.delay.ms", "transforms.unused.type"]
    doubtful = [
        "made.up",
        "transforms.o.made.up",
        "transforms.o.tracing.operation.name",
        "xmin.fetch.interval.ms",
    ]
    report = imported(chain(o=OUTBOX) | dict.fromkeys(names + doubtful, "1")).report
    needless, _, to_check = report.partition("No longer needed")[2].partition("To do or to check")
    assert [name for name in names if name not in needless] == []
    assert [name for name in doubtful if name not in to_check] == []


def test_differences_that_no_setting_asks_for_are_reported(imported):
    found = imported()
    # A minimal repair needs a lead output, which an imported one is not.
    assert found.config.snapshot.repair is True
    assert "snapshot.repair = false" in found.report and "partitioned" in found.report
    report = imported(chain(o=OUTBOX) | {"publish.via.partition.root": "true"}).report
    assert "snapshot.repair" not in report and "partition.root" not in report
