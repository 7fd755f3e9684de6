"""Compares two runs of a case. JSON is cut into its tokens, so that every byte counts and each has a path."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from benchmarks.compare_debezium.imported.case import Case, split
from benchmarks.compare_debezium.imported.published import Published, Record

Token = tuple[str, str]

_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|[{}\[\]:,]|\s+|[^{}\[\]:,\s]+', re.DOTALL)
_ADDED = ("unchanged", "overflow", "before_overflow", "commit_lsn")
_CLOCKS = ("ts_ms", "ts_us", "ts_ns")
_DIFFER_IN_ANY_RUN = (*_CLOCKS, "version", "snapshot", "sequence", "txId", "lsn")
_SCHEMA_NAMES = ("value schema.name=", "value schema.connect.name=", "value schema.namespace=")
_EMPTY = '"event_count":0,'
_MESSAGES = re.compile(r"[\w.$]+LogicalDecodingMessageId@\w+")
_COUNT = re.compile(r'\{"data_collection":[^{}]*\}')
_COUNTS = re.compile(rf"{_COUNT.pattern}(,{_COUNT.pattern})*")


def tokens(text: str) -> Iterator[Token]:
    names: list[str] = []
    previous = ""
    for token in _TOKEN.findall(text):
        if token in ("{", "["):
            names.append("")
        elif token in ("}", "]") and names:
            names.pop()
        elif token == ":" and names:
            names[-1] = previous.strip('"')
        is_value = previous == ":" and token not in ("{", "[")
        yield ".".join(filter(None, names)) + "=" * is_value, token
        previous = token


def _avro(text: str, *, is_value: bool) -> str:
    """The schema in one order, and an envelope without what we add to it. A key keeps its schema's id."""
    record = json.loads(text)
    payload, record["schema"] = record["payload"], _with_full_names(record["schema"], "")
    if is_value:
        del record["id"]
    if is_value and isinstance(payload, dict) and "source" in payload:
        for holder in (payload, payload["source"]):
            for name in _ADDED:
                holder.pop(name, None)
        payload["transaction"] = None
        record["schema"] = json.loads(json.dumps(record["schema"]), object_hook=_without_added)
    return json.dumps(record, sort_keys=True, separators=(",", ":"))


def _with_full_names(schema: Any, namespace: str) -> Any:
    """Java leaves out a namespace that a type inherits."""
    if isinstance(schema, list):
        return [_with_full_names(branch, namespace) for branch in schema]
    if isinstance(schema, str):
        return schema if "." in schema or schema.islower() else f"{namespace}.{schema}"
    if schema["type"] == "record":
        namespace = schema.get("namespace", namespace)
        fields = [field | {"type": _with_full_names(field["type"], namespace)} for field in schema["fields"]]
        return schema | {"namespace": namespace, "fields": fields}
    inner = {key: _with_full_names(schema[key], namespace) for key in ("items", "values") if key in schema}
    return schema | inner


def _plain_boundaries(records: list[Record]) -> Iterator[Record]:
    """Without the transactions that gave no record, and with an END's counts in one order."""
    ends = (re.search(r'"id":"(\d+):', one.key or "") for one in records if _EMPTY in (one.value or ""))
    empty = tuple(found[0] for found in ends if found)
    for record in records:
        if '"data_collections":' not in (record.value or ""):
            yield record
        elif not any(start in (record.key or "") for start in empty):
            value = _MESSAGES.sub("LOGICAL_DECODING_MESSAGE", record.value or "")
            yield replace(
                record, value=_COUNTS.sub(lambda run: ",".join(sorted(_COUNT.findall(run[0]))), value)
            )


def _without_added(node: dict[str, Any]) -> dict[str, Any]:
    if "fields" in node:
        node["fields"] = [field for field in node["fields"] if field["name"] not in _ADDED]
    return node


class _Run:
    """One side's records, with what two runs cannot share replaced by what they must."""

    def __init__(self, case: Case, published: Published) -> None:
        self._case, self._published = case, published
        self._fields = {f"source.{name}=": name for name in _DIFFER_IN_ANY_RUN} | {
            f"{one}=": one for one in _CLOCKS
        }
        self._fields |= {"transaction.id=": "transaction", "id=": "transaction"}
        for flat in case.transforms("ExtractNewRecordState"):
            for kind, start in (("fields", ""), ("headers", "header ")):
                for entry in split(flat.get(f"add.{kind}", "")):
                    path, _, alias = entry.partition(":")
                    name = flat.get(f"add.{kind}.prefix", "__") + (alias or path.replace(".", "_"))
                    self._fields[f"{start}{name}="] = path.rpartition(".")[2]
        self._has_timestamps = any(
            "table.field.event.timestamp" in one for one in case.transforms("EventRouter")
        )
        self._records = [
            (record, list(self._tokens(record))) for record in _plain_boundaries(published.records)
        ]
        lsns = {
            int(text)
            for _, each in self._records
            for path, text in each
            if self._field(path) == "lsn" and text.isdigit()
        }
        self.positions = sorted(lsns, reverse=True)

    def partitions(self, streamed: int) -> dict[str, list[list[Token]]]:
        """The last `streamed` positions are those of changes, and the others those of a snapshot."""
        found = defaultdict(list)
        for record, each in self._records:
            settled = [(path, self._settled(path, text, streamed)) for path, text in each]
            names, place = {path for path, _ in each}, f"{record.topic} [{record.partition}]"
            if "serverName" in (record.key or ""):
                if self._case.has_bare_values:
                    settled = [token for token in settled if not token[0].startswith("value")]
                # How many heartbeats there are is a matter of time.
                found[place] += [settled] * (settled not in found[place])
            elif {"value event_count=", "value payload.event_count="} & names:
                # A transaction's id decides its partition and holds a position, which differs.
                found[record.topic] = sorted([*found[record.topic], settled])
            else:
                found[place].append(settled)
        return found

    def _tokens(self, record: Record) -> Iterator[Token]:
        for part, text in (("key", record.key), ("value", record.value)):
            if text is None:
                yield part, "no bytes"
                continue
            if self._case.is_avro(part):
                text = _avro(text, is_value=part == "value")
            yield from ((f"{part} {path}", token) for path, token in tokens(text))
        for name, text in record.headers:
            if not name.startswith(("__debezium.context.", "__walbridge.")):
                yield f"header {name}=", "no bytes" if text is None else text
        if self._has_timestamps:
            yield "timestamp", str(record.timestamp)

    def _field(self, path: str) -> str | None:
        return self._fields.get(re.sub(r"^(key|value) (payload\.)?", "", path))

    def _settled(self, path: str, text: str, streamed: int) -> str:
        if path in _SCHEMA_NAMES and self._case.transforms("EventRouter"):
            # Debezium keeps the name that it gave the first event with the same fields.
            return re.sub(r"\.(Order|customer)\b", "", text)
        xids = [str(xid) for xid in self._published.xids]
        match self._field(path):
            case "ts_ms" | "ts_us" | "ts_ns":
                return re.sub(r"\d", "9", text)
            case "version" | "sequence":
                return "any"
            case "snapshot":
                return "streamed" if text in ("null", "false", '"false"') else "a snapshot's"
            case "txId":
                return f"transaction {xids.index(text)}" if text in xids else "a snapshot's"
            case "lsn" if text.isdigit():
                return f"position -{min(self.positions.index(int(text)), streamed)}"
            case "transaction" if found := re.fullmatch(r'"(\d+):\d+"', text):
                return f"transaction {xids.index(found[1]) if found[1] in xids else 'unknown'}"
        return text


def differences(case: Case, debezium: Published, walbridge: Published) -> Iterator[str]:
    runs = _Run(case, debezium), _Run(case, walbridge)
    streamed = len(runs[0].positions) - (case.current.get("snapshot.mode") != "no_data")
    theirs, ours = (run.partitions(streamed) for run in runs)
    if not theirs:
        yield "Debezium published nothing, so nothing was compared"
    for place in sorted({*theirs, *ours}):
        if len(theirs[place]) != len(ours[place]):
            yield f"{place}: Debezium has {len(theirs[place])} records, walbridge {len(ours[place])}"
            continue
        for number, pair in enumerate(zip(theirs[place], ours[place], strict=True)):
            for (path, expected), (our_path, found) in zip_longest(*pair, fillvalue=("the end", "")):
                if (path, expected) != (our_path, found):
                    where = "" if path == our_path else f" at {our_path}"
                    yield f"{place}, record {number}, {path} Debezium {expected[:80]}, walbridge {found[:80]}{where}"
                if path != our_path:
                    break
