"""Routes whose outputs have any encoding and shape."""

from dataclasses import astuple, replace
from random import Random
from typing import Any

from bridge.config.outputs import MODES as MODE_KEYS
from bridge.config.outputs import OutputConfig
from bridge.errors import SetupError
from bridge.records.avro.encoder import avro_route
from bridge.records.avro.plan import RowPlan
from bridge.records.encoders import encoder_for, options_for
from bridge.records.routes import Destination, Output, Route
from bridge.records.transactions import Counters
from tests.records.shaping import Registry
from tests.records.tables import MODES

MODE_CHOICES = len(MODES) + 1
FLAT = {
    "shape": "flat",
    "flat": {"deletes": "rewrite", "add_fields": "op,lsn", "add_headers": "table,ts_ms"},
}
# Between them, each way to write a value, a key and a header.
STYLES: tuple[dict[str, Any], ...] = (
    {"encoding": "json"},
    {"encoding": "json_with_schema", "key_encoding": "text", "null_as_default": True},
    {"encoding": "json", **FLAT},
    {"encoding": "avro", **FLAT},
)

_DELETES = [
    "delete-to-tombstone",
    "tombstone",
    "null-with-tombstone",
    "drop",
    "rewrite",
    "rewrite-with-tombstone",
]
_ADDED = [
    *("op", "ts_ms", "ts_ns", "source.ts_us", "table:from", "db", "lsn", "txId", "sequence", "snapshot"),
    *("origin", "origin_lsn", "commit_lsn", "xmin", "transaction.id", "total_order", "data_collection_order"),
]


def with_modes(style: dict[str, Any], profile: str, number: int) -> dict[str, Any]:
    """Each number below MODE_CHOICES gives other modes."""
    modes = MODES[number % len(MODES)]
    chosen = dict(zip(MODE_KEYS, astuple(modes), strict=False)) if profile == "debezium" else {}
    if number % MODE_CHOICES == len(MODES) and "avro" not in style.values():
        chosen = {"decimals": "number"} if profile == "debezium" else {"bigints": "string"}
    return style | {"profile": profile} | chosen


def output_for(plan: RowPlan, keys: dict[str, Any], partitions: int = 7) -> Output:
    config = OutputConfig.model_validate(keys)
    # Two tables of one output share its topic, if the output has a `topic`.
    layout = replace(plan.layout, topic=config.topic or f"{config.name}.{plan.table.name}")
    options = options_for(config, plan.options)
    encoder = encoder_for(
        config, options, layout, plan.wire_columns, Registry().register, plan.text_columns, partitions
    )
    counters = Counters(f"{config.name} {plan.table}", config.name)
    to = Destination(config.name, layout.topic, partitions, counters, lambda _: partitions)
    return Output(to, encoder, config.reread_toast)


def route_for(plan: RowPlan, *outputs: dict[str, Any]) -> Route:
    return replace(avro_route(plan), outputs=tuple(output_for(plan, keys) for keys in outputs))


def random_route(rng: Random, plan: RowPlan) -> Route:
    route = avro_route(
        plan, watched=rng.random() < 0.1, dead_letters_above=rng.choice([None, None, None, 700, 10**6])
    )
    outputs = list(route.outputs[: rng.randint(0, 1)])
    wanted = rng.choice([1, 1, 2, 3])
    while len(outputs) < wanted:
        try:
            outputs.append(output_for(plan, _random_keys(rng, plan) | {"name": f"out{len(outputs)}"}))
        except SetupError:
            continue  # The table does not suit those keys.
    return replace(route, outputs=tuple(outputs), reread=_reread if any(o.rereads for o in outputs) else None)


def _reread(row: Any, _: int) -> Any:
    return tuple(cell if isinstance(cell, tuple) else None for cell in row)


def _random_keys(rng: Random, plan: RowPlan) -> dict[str, Any]:
    def some(choices: list[str], chance: float = 0.2) -> list[str]:
        return [choice for choice in choices if rng.random() < chance]

    names, key = [column.name for column in plan.layout.columns], plan.layout.message_key
    encodings = ["json", "json", "json_with_schema", "avro"]
    keys: dict[str, Any] = {"encoding": rng.choice(encodings)}
    optional = {
        "key_encoding": rng.choice([*encodings, "text", "text"]),
        "topic": f"shared{rng.randrange(10**9) if rng.random() < 0.5 else ''}",
        "null_as_default": True,
        "tombstones": False,
        "reread_toast": True,
        "transaction_topic": "transactions",
        "skip_operations": some(list("cudt"), 0.3),
        **({"key_field": key[0]} if key and rng.random() < 0.5 else {"key_table_field": "from"}),
    }
    keys |= {name: optional[name] for name in some(list(optional), 0.25)}
    keys = with_modes(keys, rng.choice(["native", "debezium"]), rng.randrange(MODE_CHOICES))
    if names and rng.random() < 0.05:
        keys |= {"topic": "by.{value}", "topic_column": rng.choice(names)}
    if rng.random() < 0.5:
        keys["shape"] = "flat"
        keys["flat"] = {
            "deletes": rng.choice(_DELETES),
            "add_fields": some(_ADDED),
            "add_headers": some(_ADDED, 0.1),
            "drop": some(names, 0.15),
            "mask": dict.fromkeys(some([*names, "__lsn?", "__txId?", "__origin?"], 0.15), ""),
            "rename": {name: f'"new" {name}' for name in some(names)},
        }
    return keys
