"""The stock transforms of Kafka and Debezium that have a counterpart, each as a change to an output."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from bridge.config.connector import expressions
from bridge.config.connector.converters import Converter
from bridge.config.connector.drafts import Draft
from bridge.config.connector.settings import NoCounterpart, Report, Settings
from bridge.config.outputs import DeleteMode
from bridge.config.topic_template import TopicTemplate

# By `delete.handling.mode` and `drop.tombstones`, which Debezium 3.2 removed.
_OLD_DELETES = {
    ("drop", True): "drop",
    ("drop", False): "delete-to-tombstone",
    ("none", True): "tombstone",
    ("none", False): "null-with-tombstone",
    ("rewrite", True): "rewrite",
    ("rewrite", False): "rewrite-with-tombstone",
}
_OUTBOX_COLUMNS = {
    "id_column": "table.field.event.id",
    "key_column": "table.field.event.key",
    "payload_column": "table.field.event.payload",
    "timestamp_column": "table.field.event.timestamp",
}


@dataclass(frozen=True)
class Step:
    """One transform's settings, and what surrounds it."""

    own: Settings
    connector: Settings
    key: Converter
    value: Converter
    report: Report

    def rewrite(self, regex: str, replacement: str, defaults: tuple[str, str] = ("", "")) -> tuple[str, str]:
        java = self.own.text(regex, default=defaults[0]) or self.own.required(regex)
        text = self.own.template(replacement, own=expressions.compiled(java).groupindex)
        return expressions.rewrite(java, text or defaults[1] or self.own.required(replacement))

    def route(self, regex: str, replacement: str, defaults: tuple[str, str] = ("", "")) -> tuple[str, str]:
        expression, template = self.rewrite(regex, replacement, defaults)
        try:
            TopicTemplate.parse(template, expression)
        except ValueError as error:
            raise NoCounterpart(str(error).replace("`topic`", "its replacement")) from None
        return expression, template

    def fill_defaults(self, draft: Draft) -> None:
        """A transform that copies a row puts defaults in the place of NULL."""
        if self.own.flag("replace.null.with.default", default=True):
            draft.keys["null_as_default"] = True


def _flatten(step: Step, draft: Draft) -> None:
    own = step.own
    draft.need_shape("envelope")
    if own.given("drop.fields.header.name") or own.flag("operation.header"):
        raise NoCounterpart("drop.fields.header.name and operation.header have no counterpart")
    deletes = _deletes(step, draft)
    if deletes.startswith("rewrite"):
        step.fill_defaults(draft)
    if column := own.text("route.by.field"):
        if draft.rewrites:
            raise NoCounterpart("route.by.field cannot follow a router")
        draft.keys["topic_column"] = column
    draft.keys["shape"] = "flat"
    draft.flat["deletes"] = deletes
    for kind, prefix in (("fields", "field_prefix"), ("headers", "header_prefix")):
        added = own.words(f"add.{kind}", f"add.source.{kind}")
        draft.flat[f"add_{kind}"] = [re.sub(r"\s*:\s*", ":", name) for name in added]
        if f"add.{kind}.prefix" in own:
            draft.flat[prefix] = own.text(f"add.{kind}.prefix")


def _deletes(step: Step, draft: Draft) -> str:
    own, new = step.own, "delete.tombstone.handling.mode"
    old = own.choice("delete.handling.mode", ("drop", "none", "rewrite"), "drop")
    drops_tombstones = own.flag("drop.tombstones", default=True)
    if own.given(new) or not (name := own.given("delete.handling.mode", "drop.tombstones")):
        if not own.given(new):
            step.report.assumed[own.prefix + new] = (
                'It is `tombstone`. Before 3.2, Debezium dropped deletes: for that, set flat.deletes = "drop".'
            )
        return own.choice(new, get_args(DeleteMode), "tombstone")
    step.report.assumed[own.prefix + name] = (
        'It is honoured. Since 3.2, Debezium passes over it: for that, set flat.deletes = "tombstone".'
    )
    if old == "drop" and not draft.keys["tombstones"]:
        return "drop"
    return _OLD_DELETES[old, drops_tombstones]


def _outbox(step: Step, draft: Draft) -> None:
    own, outbox = step.own, draft.outbox
    draft.need_shape("envelope")
    if own.given("table.field.event.schema.version") and step.value.has_schema:
        raise NoCounterpart("table.field.event.schema.version has no counterpart")
    expands = own.flag("table.expand.json.payload")
    if expands and own.text("table.json.payload.empty.array.behavior", default="ignore").lower() != "ignore":
        raise NoCounterpart("table.json.payload.empty.array.behavior has no counterpart")
    defaults = ("(?<routedByValue>.*)", "outbox.event.${routedByValue}")
    expression, template = step.route("route.topic.regex", "route.topic.replacement", defaults)
    # The event gets its topic and key from the row, whatever earlier transforms made of them.
    draft.rewrites.clear()
    for key in ("key_field", "key_table_field", "key_table_rewrite", "schema_names"):
        draft.keys.pop(key, None)
    if own.given("route.topic.regex"):
        draft.keys |= {"topic_regex": expression, "topic": template}
    else:
        draft.keys["topic"] = re.sub(r"\{(routedByValue|0|1)\}", "{value}", template)
    draft.keys |= {"shape": "outbox", "topic_column": own.text("route.by.field", default="aggregatetype")}
    outbox |= {key: own.text(name) for key, name in _OUTBOX_COLUMNS.items() if own.given(name)}
    if not own.given("table.field.event.key") and own.given("table.field.event.payload.id"):
        outbox["key_column"] = own.text("table.field.event.payload.id")
    for entry in own.words("table.fields.additional.placement"):
        column, place, alias = (*map(str.strip, entry.split(":")), "", "")[:3]
        if place.lower() == "partition":
            outbox["partition_column"] = column
        elif part := {"header": "headers", "envelope": "fields"}.get(place.lower()):
            outbox.setdefault(part, {})[alias or column] = column
        else:
            raise own.wrong("table.fields.additional.placement", "places no header, envelope or partition")
    on_update = own.text("table.op.invalid.behavior", "debezium.op.invalid.behavior").lower()
    outbox |= {
        "expand_json": expands,
        "keep_json_nulls": own.text("table.json.payload.null.behavior").lower() == "optional_bytes",
        "tombstone_on_empty": own.flag("route.tombstone.on.empty.payload"),
        "on_missing_column": "ignore"
        if own.text("table.field.additional.missing").lower() == "ignore"
        else "stop",
        "on_update": "stop" if on_update == "fatal" else "warn",
    }


def _regex_router(step: Step, draft: Draft) -> None:
    if draft.keys.get("schema_names"):
        raise NoCounterpart("schemas can be named after the last topic only")
    draft.rewrites.append(step.route("regex", "replacement"))


def _logical_router(step: Step, draft: Draft) -> None:
    """The draft has only the tables that it matches."""
    own, has_schema = step.own, step.key.has_schema or step.value.has_schema
    route = step.route("topic.regex", "topic.replacement")
    is_unique = own.flag("key.enforce.uniqueness", default=True)
    if "key_field" in draft.keys or (is_unique and draft.rewrites):
        raise NoCounterpart("its key field cannot follow another router or a bare key")
    if has_schema:
        draft.need_shape("envelope")
        draft.keys["schema_names"] = "topic"
    if is_unique:
        draft.keys["key_table_field"] = own.text("key.field.name", default="__dbz__physicalTableIdentifier")
        if own.given("key.field.regex"):
            draft.keys["key_table_rewrite"] = step.rewrite("key.field.regex", "key.field.replacement")
    draft.rewrites.append(route)


def _replace_fields(step: Step, draft: Draft) -> None:
    own, flat = step.own, draft.flat
    draft.need_shape("flat")
    step.fill_defaults(draft)
    # Kafka passes over a field that a table lacks, which `?` allows.
    flat["drop"] = [
        *flat.get("drop", ()),
        *(f"{name}?" for name in _columns(draft, own.words("exclude", "blacklist"))),
    ]
    if kept := _columns(draft, own.words("include", "whitelist")):
        flat["keep"] = [name for name in kept if name in flat.get("keep", kept)]
        if not flat["keep"]:
            raise NoCounterpart("it leaves no field")
    pairs = [[name.strip() for name in entry.split(":")] for entry in own.words("renames")]
    if any(len(pair) != 2 for pair in pairs):
        raise own.wrong("renames", "has an entry that is not old:new")
    renames = {column: new for old, new in pairs if (column := draft.column(old))}
    flat["rename"] = flat.get("rename", {}) | renames


def _mask_fields(step: Step, draft: Draft) -> None:
    draft.need_shape("flat")
    step.fill_defaults(draft)
    masks = {f"{name}?": step.own.text("replacement") for name in _columns(draft, step.own.words("fields"))}
    draft.flat["mask"] = draft.flat.get("mask", {}) | masks


def _columns(draft: Draft, names: list[str]) -> list[str]:
    return [column for name in names if (column := draft.column(name))]


def _value_to_key(step: Step, draft: Draft) -> None:
    draft.need_shape("flat")
    fields = step.own.words("fields")
    added = (draft.flat.get("field_prefix") or "__", "__")
    if any(
        draft.column(name) != name or name.startswith(added) or f"{name}?" in draft.flat.get("mask", ())
        for name in fields
    ):
        raise NoCounterpart("a key can be made only of columns as the table has them")
    for key in ("key_field", "key_table_field", "key_table_rewrite"):
        draft.keys.pop(key, None)
    draft.keys["message_keys"] = {"*.*": fields or [step.own.required("fields")]}
    step.report.to_do[step.own.prefix + "fields"] = (
        "Unless they are the primary key, these need REPLICA IDENTITY FULL, and a change of them is a delete "
        "and an insert."
    )


def _extract_key(step: Step, draft: Draft) -> None:
    name = step.own.required("field")
    if draft.shape == "outbox" or "key_field" in draft.keys or name == draft.keys.get("key_table_field"):
        raise NoCounterpart("a bare key must be one column of the row's key")
    for key in ("key_table_field", "key_table_rewrite"):
        draft.keys.pop(key, None)
    draft.keys["key_field"] = name


def _extract_value(step: Step, draft: Draft) -> None:
    draft.need_shape("envelope")
    if step.own.required("field") != "after":
        raise NoCounterpart("only the field `after` has a counterpart")
    if step.value.has_schema:
        raise NoCounterpart("it makes the value's schema optional, which a flat row's is not")
    draft.keys["shape"] = "flat"
    draft.flat["deletes"] = "null-with-tombstone"


def _drop_headers(step: Step, draft: Draft) -> None:
    names, prefix = step.own.words("headers"), draft.flat.get("header_prefix", "__")
    if {"__debezium.oldkey", "__debezium.newkey"} & set(names) or (draft.shape == "outbox" and "id" in names):
        raise NoCounterpart("the headers of a key change and an event's id are always written")
    if draft.shape == "flat":
        draft.flat["add_headers"] = [
            entry
            for entry in draft.flat.get("add_headers", ())
            if prefix + (entry.partition(":")[2] or entry.replace(".", "_")) not in names
        ]
    for name in names:
        draft.outbox.get("headers", {}).pop(name, None)


def _schema_only(converter: Converter, step: Step) -> None:
    step.own.raw(*step.own.names())
    if converter.has_schema:
        raise NoCounterpart("schemas are named after the table or the topic")


def drop_tombstones(_: Step, draft: Draft) -> None:
    """Kafka's Filter under RecordIsTombstone, which is any record with a null value."""
    if draft.shape == "outbox":
        raise NoCounterpart("an event with no payload cannot be left out")
    draft.keys["tombstones"] = False
    if draft.shape == "flat":
        draft.flat["deletes"] = "rewrite" if draft.flat["deletes"].startswith("rewrite") else "drop"


def _nothing(step: Step, _: Draft) -> None:
    step.report.needless[step.own.prefix + "type"] = "They change no record of this connector."


Transform = Callable[[Step, Draft], None]
LOGICAL_ROUTERS = ("ByLogicalTableRouter", "ToLogicalTopicRouter")
TRANSFORMS: dict[str, Transform] = {
    "ExtractNewRecordState": _flatten,
    "UnwrapFromEnvelope": _flatten,
    "EventRouter": _outbox,
    "RegexRouter": _regex_router,
    **dict.fromkeys(LOGICAL_ROUTERS, _logical_router),
    "ReplaceField$Value": _replace_fields,
    "MaskField$Value": _mask_fields,
    "ValueToKey": _value_to_key,
    "ExtractField$Key": _extract_key,
    "ExtractField$Value": _extract_value,
    "DropHeaders": _drop_headers,
    "SetSchemaMetadata$Key": lambda step, _: _schema_only(step.key, step),
    "SetSchemaMetadata$Value": lambda step, _: _schema_only(step.value, step),
    "SchemaChangeEventFilter": _nothing,
    "OpenLineage": _nothing,
}
# These leave a tombstone as it is or drop it anyway, so a condition that spares tombstones changes nothing.
INDIFFERENT_TO_TOMBSTONES = (
    "ReplaceField$Value",
    "MaskField$Value",
    "ExtractField$Value",
    "SetSchemaMetadata$Value",
)
# How a hook does the work of a transform that has no counterpart, by the start of its name.
HOOK_ADVICE = {
    "Filter": "`change.where(...)` filters rows",
    "ContentBasedRouter": "`change.replace(topic=...)` routes",
    "TimestampRouter": "`change.replace(topic=...)` routes, and `change.commit_time` is the time",
    "PartitionRouting": "`change.replace(partition=...)` picks a partition",
    "InsertHeader": "`change.replace(headers=...)` adds headers",
    "HeaderFrom": "`change.replace(headers=...)` adds headers",
    "ExtractChangedRecordState": "`change.replace(headers=...)` adds headers, from `before` and `after`",
    "MaskField": "`change.map_column(...)` edits a column",
    "TimezoneConverter": "a `Record` holds times in any form",
    "TimestampConverter": "a `Record` holds times in any form",
    "Cast": "a `Record` holds values of any type",
    **dict.fromkeys(
        ("InsertField", "HoistField", "Flatten", "HeaderToValue", "ReplaceField"), "a `Record` has any fields"
    ),
}
