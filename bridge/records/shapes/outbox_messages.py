"""Outbox events from logical messages, each a JSON object with a member for each column."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from bridge.config.outputs import OutputConfig
from bridge.errors import DataError
from bridge.events import Message
from bridge.hooks.python_json import load_json
from bridge.lsn import format_lsn
from bridge.records.shapes.drafts import Draft, Form
from bridge.records.shapes.outbox import OutboxEvent, OutboxRouter, Part, checked_timestamp
from bridge.records.shapes.outbox_expansion import expand, form_of
from bridge.records.transactions import Stamp
from bridge.records.types.codec import Options
from bridge.tables.schema import TableName

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_STRING = Form("string")
_NULL = Form(["null", "string"])
_LONG = Form("long")
_BOOLEAN = Form("boolean")
_TOKEN_START = re.compile(r"[^\s:,]")
# Finds where a value ends, and converts no number.
_SCANNER = json.JSONDecoder(parse_int=str, parse_float=str)


class OutboxMessages:
    """Makes the draft of each message that an outbox takes."""

    def __init__(self, output: OutputConfig, options: Options) -> None:
        self._output = output
        self._encoding = options.encoding
        self._router = OutboxRouter(output, options)

    def drafts(self, message: Message, stamp: Stamp) -> list[Draft]:
        return [self.draft(message, self.text(message))]

    def text(self, message: Message) -> str:
        try:
            return message.content.decode(self._encoding)
        except UnicodeError:
            raise self._unusable(message, "it is not text in the database's encoding") from None

    def draft(self, message: Message, text: str) -> Draft:
        try:
            parts = (
                self._exact_parts(text) if self._output.profile == "native" else self._expanded_parts(text)
            )
            if missing := self._router.missing(parts):
                raise ValueError(f"it has no member {missing[0]!r}, which `{missing[1]}` names")
            source = TableName("", message.prefix)
            return self._router.draft(
                OutboxEvent("c", source, parts, self._timestamp(parts), lambda: describe_message(message))
            )
        except ValueError as error:
            raise self._unusable(message, str(error)) from None

    def _unusable(self, message: Message, reason: str) -> DataError:
        return DataError(
            f"The output {self._output.name} cannot publish {describe_message(message)}: {reason}.",
            "Nothing past it was confirmed. Change that output's keys so that the event fits, "
            "or give it a `transform` that corrects or drops the event.",
        )

    def _exact_parts(self, text: str) -> dict[str, Part]:
        document = load_json(text)
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
        return {name: _part(document[name], source) for name, source in _members(text.strip())}

    def _expanded_parts(self, text: str) -> dict[str, Part]:
        form, values = expand(text, None, keep_nulls=self._output.outbox.keep_message_nulls)
        types = {member["name"]: member["type"] for member in form.schema[1]["fields"]}
        members = values if isinstance(values, dict) else {}
        return {
            name: Part(form_of(types[name]), members[name]) for name in self._router.columns if name in types
        }

    def _timestamp(self, parts: dict[str, Part]) -> int | None:
        name = self._output.outbox.timestamp_column
        value = parts[name].value if name else None
        if name is None or value is None:
            return None
        if type(value) is int:
            return checked_timestamp(value, name)
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            raise ValueError(f"its {name!r} is neither milliseconds nor a time in ISO 8601") from None
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return checked_timestamp((moment - _EPOCH) // timedelta(milliseconds=1), name)


def describe_message(message: Message) -> str:
    return f"the message with the prefix {message.prefix[:80]!r} at {format_lsn(message.lsn)}"


def _part(value: object, source: str) -> Part:
    if value is None:
        return Part(_NULL, None)
    if isinstance(value, str):
        return Part(_STRING, value)
    if isinstance(value, bool):
        return Part(_BOOLEAN, value)
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return Part(_LONG, value)
    return Part(_STRING, source, is_json=True)


def _members(text: str) -> Iterator[tuple[str, str]]:
    """The name of each member of a valid JSON object, and its value as it was written."""
    name, position = None, 1
    while (found := _TOKEN_START.search(text, position)) and found[0] != "}":
        token, position = _SCANNER.raw_decode(text, found.start())
        if name is None:
            name = token
        else:
            yield name, text[found.start() : position]
            name = None
