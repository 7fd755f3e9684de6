"""From a connector's settings to the sections of a configuration."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from bridge.config.connector import leftovers
from bridge.config.connector.chain import Chain
from bridge.config.connector.converters import Converter, converter
from bridge.config.connector.drafts import Draft
from bridge.config.connector.servers import Servers
from bridge.config.connector.settings import Report, Settings, address, class_name
from bridge.config.connector.tables import Tables, patterns
from bridge.config.connector.transforms import Step
from bridge.config.fields import NAME_EXPRESSION
from bridge.config.outputs import OutputConfig
from bridge.errors import ConfigError

_MODES = {
    "decimals": "decimal.handling.mode",
    "times": "time.precision.mode",
    "binary": "binary.handling.mode",
    "intervals": "interval.handling.mode",
    "hstore": "hstore.handling.mode",
}
_SNAPSHOT_MODES = {
    **dict.fromkeys(("initial", "exported", "always", "when_needed"), "initial"),
    **dict.fromkeys(("never", "no_data", "schema_only"), "never"),
}


@dataclass(frozen=True)
class Translation:
    sections: dict[str, Any]
    report: Report
    # The settings of each refused transform.
    transforms: dict[str, Settings]
    # The connector's slot, if the bridge can carry on from it.
    slot: str | None


def translate(connector: Mapping[str, str], worker: Mapping[str, str]) -> Translation:
    settings, of_worker, report = Settings(connector), Settings(worker), Report()
    name = _name(settings, report)
    servers, tables = Servers(settings, of_worker, report), Tables(settings, report)
    key, value = (converter(part, settings, of_worker, report) for part in ("key", "value"))
    first = Draft(tables.included, keys=_record_keys(settings, key, value, report))
    first.keys["message_keys"] = tables.message_keys()
    chain = Chain(Step(settings, settings, key, value, report), name, first, _side_topics(settings, name))
    chain.apply()
    _check_encodings(chain.drafts, settings, of_worker, (key, value), report)
    main, *others = _outputs(chain, tables)
    slot, postgres = _replication(settings, report)
    postgres |= {
        "tables": patterns(tables.included),
        "exclude_tables": patterns(tables.excluded + chain.dropped_tables),
    }
    main |= chain.side_topics
    if chain.side_topics and value.is_for_bytes:
        report.to_do["value.converter.delegate.converter.type"] = (
            "The values of heartbeats and transactions are text, not the delegate's. Check who reads them."
        )
    if "heartbeat_topic" in main:
        main["heartbeat_seconds"] = settings.number("heartbeat.interval.ms") / 1000
    if query := settings.number("heartbeat.interval.ms") > 0 and settings.text("heartbeat.action.query"):
        if "heartbeat_topic" in main:
            postgres["heartbeat_query"] = query
        else:
            report.to_do["heartbeat.action.query"] = "It is not run, because the heartbeats are filtered out."
    if "transaction_topic" in main and others:
        report.refused["provide.transaction.metadata"] = (
            "The transforms need several outputs, and each counts alone."
        )
    snapshot = {"mode": _snapshot_mode(settings, report), "repair": True}
    _note_differences(settings, chain.drafts, report)
    has_snapshot = snapshot["mode"] == "initial"
    avro = [one for one in (value, key) if one.encoding == "avro"]
    # The value's registry serves both, and the key's settings count as read.
    registries = [servers.registry(one.settings) for one in avro]
    if len({registry["url"] for registry in registries}) > 1:
        report.refused["key.converter.schema.registry.url"] = "Keys and values share one registry."
    sections = {
        "name": name,
        "postgres": servers.postgres() | postgres,
        "columns": tables.columns(),
        "kafka": servers.kafka(),
        "registry": registries[0] if registries else {},
        "format": main,
        "outputs": others,
        "snapshot": snapshot | {"exclude_tables": tables.without_snapshot() if has_snapshot else []},
        "errors": {"table": "isolate", "record": "dead_letter"},
    }
    leftovers.judge(
        settings, report, has_schema=key.has_schema or value.has_schema, has_snapshot=has_snapshot
    )
    return Translation(sections, report, chain.refused, slot)


def _name(settings: Settings, report: Report) -> str:
    kind = settings.required("connector.class")
    if class_name(kind, "io.debezium.") not in ("PostgresConnector", "Postgres"):
        raise ConfigError(
            f"The connector is a {kind[:200]}.", "Only Debezium's PostgresConnector can be imported."
        )
    name = settings.required("topic.prefix", "database.server.name")
    if not re.fullmatch(NAME_EXPRESSION, name):
        fault = "is not 1 to 45 letters, digits, dots, dashes or underscores, starting with a letter or digit"
        raise settings.wrong(
            "topic.prefix", fault, "Import it with another, and restore the topics with `topic`."
        )
    if not settings.given("topic.prefix"):
        report.assumed["database.server.name"] = (
            "This is a connector of Debezium 1. Records get the form of 3.6, which has more fields in the envelope."
        )
    return name


def _note_differences(settings: Settings, drafts: list[Draft], report: Report) -> None:
    """Records differ in these ways although the connector's file has no word of them."""
    if not settings.flag("publish.via.partition.root"):
        report.assumed["publish.via.partition.root"] = (
            "No captured table is partitioned. Debezium gives each partition a topic. Here the table has one, "
            "and the lists of tables and columns must name the table, not its partitions."
        )
    if any(draft.shape != "outbox" for draft in drafts):
        report.assumed["snapshot.repair"] = (
            "A table is published again when DDL changes its rows, as a new column's default or a dropped "
            "partition does. Debezium sends nothing then: for that, set snapshot.repair = false."
        )


def _record_keys(settings: Settings, key: Converter, value: Converter, report: Report) -> dict[str, Any]:
    keys: dict[str, Any] = {"profile": "debezium", "encoding": value.encoding}
    if key.encoding != value.encoding:
        keys["key_encoding"] = key.encoding
    for mode, name in _MODES.items():
        field = OutputConfig.model_fields[mode]
        known = [one for one in get_args(field.annotation) if one != "number"]
        if (chosen := settings.text(name, default=field.default).lower()) in known:
            keys[mode] = chosen
        else:
            report.refused[name] = f"The modes are {', '.join(known)}."
    if keys.get("decimals") == "precise":
        keys["decimals"] = _precise_decimals(key, value, report)
    skipped = [word.lower() for word in settings.words("skipped.operations")]
    if not set(skipped) <= {"c", "u", "d", "t", "r", "none"}:
        raise settings.wrong("skipped.operations", "has something other than c, u, d, t or none")
    if settings.text("truncate.handling.mode").lower() != "include" and not skipped:
        skipped = ["t"]
    return keys | {
        "null_as_default": value.fills_defaults,
        "tombstones": settings.flag("tombstones.on.delete", default=True),
        "skip_operations": [operation for operation in "cudt" if operation in skipped],
        "reread_toast": _rereads_toast(settings, report),
    }


def _precise_decimals(key: Converter, value: Converter, report: Report) -> str:
    if key.has_decimal_numbers != value.has_decimal_numbers and key.encoding != "text":
        report.to_do["key.converter.decimal.format"] = (
            "A decimal in a key is written as one in a value. Check that no key has one."
        )
    if value.has_decimal_numbers and key.encoding == "avro":
        report.refused["value.converter.decimal.format"] = "Decimals cannot be numbers beside Avro keys."
        return "precise"
    return "number" if value.has_decimal_numbers else "precise"


def _rereads_toast(settings: Settings, report: Report) -> bool:
    rereads = False
    for alias in settings.words("post.processors"):
        own = (
            settings.under(alias)
            if settings.given(f"{alias}.type")
            else settings.under(f"post.processors.{alias}")
        )
        if class_name(kind := own.required("type"), "io.debezium.") != "ReselectColumnsPostProcessor":
            report.refused["post.processors"] = f"{kind} has no counterpart."
        elif own.flag("reselect.unavailable.values", default=True):
            rereads = True
            report.assumed["post.processors"] = "Every unchanged TOAST value is read again, and no NULL is."
    return rereads


def _side_topics(settings: Settings, name: str) -> dict[str, str]:
    topics = {}
    if settings.number("heartbeat.interval.ms") > 0:
        prefix = settings.text(
            "topic.heartbeat.prefix", "heartbeat.topics.prefix", default="__debezium-heartbeat"
        )
        topics["heartbeat_topic"] = settings.text("topic.heartbeat.name", default=f"{prefix}.{name}")
    if settings.flag("provide.transaction.metadata"):
        old = settings.template("transaction.topic", own=["database.server.name"])
        old = old.replace("${database.server.name}", name)
        topics["transaction_topic"] = (
            old or f"{name}.{settings.text('topic.transaction', default='transaction')}"
        )
    return topics


def _check_encodings(
    drafts: list[Draft],
    settings: Settings,
    worker: Settings,
    converters: tuple[Converter, Converter],
    report: Report,
) -> None:
    key, value = converters
    is_outbox = all(draft.shape == "outbox" for draft in drafts)
    for one in converters:
        if not is_outbox and (one.is_for_bytes or (one is value and one.encoding == "text")):
            report.refused[one.name] = (
                "Text and bytes are for an outbox's events, or for what a hook returns."
            )
    headers = settings.text("header.converter") if is_outbox else ""
    if not settings.given("header.converter"):
        headers = worker.text("header.converter")
    if headers and not re.search("SimpleHeader|String" if is_outbox else "SimpleHeader", headers):
        report.refused["header.converter"] = "Headers are plain text."
    is_avro = value.encoding == "avro"
    for name in ("field.name.adjustment.mode", "sanitize.field.names", "schema.name.adjustment.mode"):
        mode = settings.text(name).lower()
        is_moot = name.startswith("schema") and not (key.has_schema or value.has_schema)
        if mode in ("", "none", "false") or is_moot or (is_avro and mode != "avro_unicode"):
            continue
        if mode == "avro_unicode" or (name.startswith("schema") and "-" in settings.text("topic.prefix")):
            report.refused[name] = (
                "Avro gets `_` for each character that it does not allow, and JSON keeps names."
            )
        else:
            report.to_do[name] = (
                "JSON keeps a name that Avro would not allow. Check that the tables have none."
            )


def _outputs(chain: Chain, tables: Tables) -> list[dict[str, Any]]:
    outputs: list[dict[str, Any]] = []
    for draft in chain.drafts:
        output = draft.keys | {"topic_rewrites": draft.rewrites, "flat": draft.flat, "outbox": draft.outbox}
        if draft.tables != tables.included:
            output["tables"] = patterns(draft.tables)
        output["exclude_tables"] = patterns(draft.excluded)
        if outputs:
            name = re.sub("[^A-Za-z0-9]+", "_", draft.name).strip("_")[:40] or "output"
            is_taken = name in ("main", *(other.get("name") for other in outputs))
            output = {"name": f"{name}_{len(outputs)}" if is_taken else name} | output
        outputs.append(output)
    return outputs


def _replication(settings: Settings, report: Report) -> tuple[str | None, dict[str, Any]]:
    postgres: dict[str, Any] = {"plugin": "pgoutput"}
    if re.fullmatch(r"\s*origin\s*=\s*none\s*;?", settings.text("slot.stream.params")):
        postgres["origins"] = "local"
    elif settings.given("slot.stream.params"):
        report.refused["slot.stream.params"] = (
            "The plugin takes no further parameters. See `postgres.origins`."
        )
    plugin = settings.text("plugin.name", default="decoderbufs").lower()
    if plugin != "pgoutput":
        report.to_do["plugin.name"] = (
            f"The bridge reads pgoutput, so it cannot carry on from a slot of {plugin[:40]}. It starts afresh."
        )
        return None, postgres
    publication = address(settings.raw("publication.name"), "postgres.publication", report)
    postgres["publication"] = publication or "dbz_publication"
    postgres["publication_optional"] = settings.text("publication.autocreate.mode").lower() != "disabled"
    return address(settings.raw("slot.name"), "--from-slot", report) or "debezium", postgres


def _snapshot_mode(settings: Settings, report: Report) -> str:
    mode = settings.text("snapshot.mode", default="initial").lower()
    if mode == "configuration_based":
        own = settings.under("snapshot.mode.configuration.based")
        mode = "initial" if own.flag("snapshot.data") else "never"
        mode = mode if own.flag("start.stream") else "initial_only"
    if mode in ("always", "when_needed"):
        report.assumed["snapshot.mode"] = (
            "Tables are read once, and again only on request, since a restart loses nothing."
        )
    if mode not in _SNAPSHOT_MODES:
        report.refused["snapshot.mode"] = "The bridge always streams, after one snapshot or none."
    return _SNAPSHOT_MODES.get(mode, "initial")
