"""The kinds of value that configuration keys take."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from bridge.config.patterns import Pattern

NAME_EXPRESSION = r"[A-Za-z0-9][A-Za-z0-9._-]{0,44}"
# librdkafka settings that the guarantees rest on, or that have a key of their own.
FIXED_PROPERTIES = {
    "transactional.id": "it comes from `name`",
    "enable.idempotence": "exactly-once needs it",
    "acks": "a commit must reach every in-sync replica",
    "request.required.acks": "a commit must reach every in-sync replica",
    "retries": "a record is never given up",
    "message.send.max.retries": "a record is never given up",
    "isolation.level": "the bridge must not read aborted checkpoints",
    "partitioner": "keys are placed as Java's murmur2 places them",
    "delivery.report.only.error": "manifests need offsets",
    "allow.auto.create.topics": "a deleted topic must be noticed",
    "enable.auto.commit": "the bridge keeps no consumer offsets",
    "enable.partition.eof": "recovery needs it",
    "auto.offset.reset": "lost records must be noticed",
    "bootstrap.servers": "set kafka.bootstrap_servers",
    "metadata.broker.list": "set kafka.bootstrap_servers",
    "transaction.timeout.ms": "set kafka.transaction_timeout_seconds",
    "message.timeout.ms": "set kafka.transaction_timeout_seconds",
    "delivery.timeout.ms": "set kafka.transaction_timeout_seconds",
    "message.max.bytes": "set kafka.max_record_bytes",
}
_SECRET_NAME = re.compile(
    r"(password|secret|token|credential|authorization|(secret|access|account|api|sse)[._-]?key)$"
    r"|sas-token\.|account\.key\.|connection-string",
    re.IGNORECASE,
)


class Section(BaseModel):
    """A table of the file. Unknown keys are refused, and errors never repeat a value, which may be secret."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def must_match(expression: str, rule: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(expression, value):
            raise ValueError(rule)
        return value

    return AfterValidator(check)


def _table_pattern(text: str) -> str:
    return Pattern.parse(text, 2).text


def _column_pattern(text: str) -> str:
    """Stray punctuation would count as part of a name, so the pattern would match, and hide, nothing."""
    text = Pattern.parse(text, 3).text
    if re.search(r"^['\[{]|\s\.|\.\s|[\r\n]", re.sub(r'"[^"]*"', "_", text)):
        raise ValueError(
            f"{text!r} has a stray space, line break, bracket or single quote "
            "(separate patterns with commas, and put an unusual name in double quotes)"
        )
    return text


def split_commas(value: object) -> object:
    if isinstance(value, str):
        return [word.strip() for word in re.findall(r'(?:"[^"]*"|[^,])+', value) if word.strip()]
    return value


def flatten(value: object, *, fold: bool = True) -> object:
    """TOML reads `linger.ms = 5` as a nested table and a number; librdkafka wants a dotted name and text."""
    if not isinstance(value, dict):
        return value
    flat = {}
    for name, setting in value.items():
        name = str(name).strip().lower() if fold else str(name).strip()
        nested = flatten(setting, fold=fold)
        if isinstance(nested, dict):
            flat.update({f"{name}.{inner}": text for inner, text in nested.items()})
        elif isinstance(setting, bool | int | float):
            flat[name] = str(setting).lower()
        else:
            flat[name] = setting
    return flat


def flatten_cased(value: object) -> object:
    """Spark and Iceberg tell upper from lower case."""
    return flatten(value, fold=False)


def is_secret_name(name: str) -> bool:
    """Whether a setting of Iceberg, Hadoop or Spark holds a secret, going by its name."""
    return bool(_SECRET_NAME.search(name))


def _refuse_fixed(properties: dict[str, str]) -> dict[str, str]:
    for name in properties:
        if reason := FIXED_PROPERTIES.get(name.removeprefix("topic.")):
            raise ValueError(f"`{name}` cannot be set here: {reason}")
    return properties


def _whole_numbers(settings: dict[str, str]) -> dict[str, str]:
    for name in ("retention.ms", "min.insync.replicas"):
        if not re.fullmatch(r"-?[0-9]{1,19}", settings.get(name, "0").strip()):
            raise ValueError(f"`{name}` must be a whole number")
    return settings


def _http_url(value: str) -> str:
    try:
        url = urlsplit(value.strip())
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("it must be a URL such as http://registry:8081")
    return value.strip().rstrip("/")


def _host_and_port(value: str) -> str:
    _, colon, port = value.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) < 20 and int(port) < 65536):
        raise ValueError("it must be host:port, such as 127.0.0.1:9187")
    return value


def _repair(value: object, check: ValidatorFunctionWrapHandler) -> object:
    try:
        return check(value)
    except ValidationError:
        raise ValueError('it should be true, false or "minimal"') from None


FoldCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Repair = Annotated[bool | Literal["minimal"], FoldCase, WrapValidator(_repair)]
Words = Annotated[tuple[str, ...], BeforeValidator(split_commas)]
TablePattern = Annotated[str, AfterValidator(_table_pattern)]
TablePatterns = Annotated[tuple[TablePattern, ...], BeforeValidator(split_commas)]
ColumnPatterns = Annotated[
    tuple[Annotated[str, AfterValidator(_column_pattern)], ...], BeforeValidator(split_commas)
]
Properties = Annotated[dict[str, str], BeforeValidator(flatten)]
CasedProperties = Annotated[dict[str, str], BeforeValidator(flatten_cased)]
KafkaProperties = Annotated[Properties, AfterValidator(_refuse_fixed)]
TopicSettings = Annotated[Properties, AfterValidator(_whole_numbers)]
Url = Annotated[str, AfterValidator(_http_url)]
Address = Annotated[str, AfterValidator(_host_and_port)]
Name = Annotated[
    str,
    must_match(
        NAME_EXPRESSION,
        "it must be 1 to 45 letters, digits, dots, dashes or underscores, starting with a letter or digit",
    ),
]
SlotName = Annotated[
    str, must_match(r"[a-z0-9_]{1,55}", "it must be 1 to 55 lower-case letters, digits or underscores")
]
