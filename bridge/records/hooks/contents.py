"""The keys and values of a hook's own making, as bytes in an output's encoding."""

import io
import json
from collections.abc import Mapping
from typing import Any

import fastavro
from fastavro.schema import SchemaParseException, UnknownType

from bridge.config.outputs import Encoding
from bridge.hooks import Avro
from bridge.hooks.python_json import dump_json
from bridge.hooks.results import BadResult
from bridge.kafka.formats import header
from bridge.records.serializers import Register, Role

_AVRO_PRIMITIVES = {str: "string", bool: "boolean", int: "long", float: "double"}
# What fastavro raises for a schema or a value that it cannot take.
_AVRO_FAULTS = (
    SchemaParseException,
    UnknownType,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
)


class HookContents:
    """Writes the keys or the values of one output."""

    def __init__(self, encoding: Encoding, role: Role, register: Register) -> None:
        self._encoding = encoding
        self._role = role
        self._register = register
        # Both by the schema's text. A frame is registered for each topic.
        self._parsed: dict[str, Any] = {}
        self._frames: dict[tuple[str, str], bytes] = {}

    def write(self, content: object, topic: str) -> bytes | None:
        if self._encoding == "avro" and not isinstance(content, bytes | None):
            return self._avro(content, topic)
        value = content.value if isinstance(content, Avro) else content
        if isinstance(value, bytes | None):
            return value
        if self._encoding == "text":
            return _bare_text(value).encode()
        # This also refuses a value that holds itself, before a schema is inferred from it.
        text = dump_json(value)
        if self._encoding == "json":
            return text.encode()
        schema, payload = _with_schema(value)
        return dump_json({"schema": schema, "payload": payload}).encode()

    def _avro(self, content: object, topic: str) -> bytes:
        if not isinstance(content, Avro):
            if type(content) not in _AVRO_PRIMITIVES:
                raise BadResult(
                    f"gave a {type(content).__name__} as a {self._role}, for which Avro needs a schema; "
                    'try Avro(schema, value), or `encoding = "json"`'
                )
            content = Avro(_AVRO_PRIMITIVES[type(content)], content)
        body = io.BytesIO()
        try:
            text = json.dumps(content.schema)
            if text not in self._parsed:
                self._parsed[text] = fastavro.parse_schema(json.loads(text))
        except _AVRO_FAULTS as error:
            raise BadResult(f"gave a {self._role} whose schema is not Avro's ({error!r})") from None
        try:
            fastavro.schemaless_writer(body, self._parsed[text], content.value, strict_allow_default=True)
        except _AVRO_FAULTS:
            fault = _misfit(content.value, self._parsed[text])
            raise BadResult(f"gave a {self._role} that does not fit its Avro schema{fault}") from None
        if (text, topic) not in self._frames:
            self._frames[text, topic] = header(self._register(topic, self._role, json.loads(text)))
        # Confluent's serializer writes bare bytes with no length.
        if content.schema in ("bytes", {"type": "bytes"}) and isinstance(content.value, bytes):
            return self._frames[text, topic] + content.value
        return self._frames[text, topic] + body.getvalue()


def _misfit(value: object, schema: Any) -> str:
    """Names the field. fastavro's own message would quote the value."""
    if not (isinstance(value, Mapping) and isinstance(schema, dict) and schema["type"] == "record"):
        return ""
    for name in value.keys() - {field["name"] for field in schema["fields"]}:
        return f", which has no field {name!r}"
    try:
        fastavro.validate(value, schema, strict=False)
    except fastavro.validation.ValidationError as error:
        return f" at {error.errors[0].field}" if error.errors and error.errors[0].field else ""
    except _AVRO_FAULTS:
        pass
    return ""


def _with_schema(value: object) -> tuple[dict[str, Any], object]:
    """Connect's schema for a value, and the value as that schema has it. Everything in it is optional."""
    described: dict[str, Any]
    if isinstance(value, Mapping):
        members = {str(name): _with_schema(item) for name, item in value.items()}
        fields = [schema | {"field": name} for name, (schema, _) in members.items()]
        described, value = (
            {"type": "struct", "fields": fields},
            {name: item for name, (_, item) in members.items()},
        )
    elif isinstance(value, list | tuple):
        items = [_with_schema(item) for item in value]
        schemas = [schema for schema, item in items if item is not None] or [_with_schema(None)[0]]
        if any(schema != schemas[0] for schema in schemas):
            raise BadResult('returned a list of mixed types, which has no schema; try `encoding = "json"`')
        described, value = {"type": "array", "items": schemas[0]}, [item for _, item in items]
    elif isinstance(value, bool | float | bytes | bytearray):
        described = {
            "type": "boolean"
            if isinstance(value, bool)
            else "double"
            if isinstance(value, float)
            else "bytes"
        }
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        described = {"type": "int64"}
    else:
        described, value = {"type": "string"}, None if value is None else _bare_text(value)
    return described | {"optional": True}, value


def _bare_text(value: object) -> str:
    """JSON, less the quotes around a string."""
    text = dump_json(value)
    return str(json.loads(text)) if text.startswith('"') else text
