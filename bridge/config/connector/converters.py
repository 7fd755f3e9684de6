"""Which encoding a converter stands for."""

from dataclasses import dataclass

from bridge.config.connector.settings import Report, Settings, class_name

_PACKAGES = ("org.apache.kafka.connect.", "io.confluent.connect.", "io.debezium.converters.")
_APICURIO = "io.apicurio.registry.utils.converter.AvroConverter"
_BYTES = ("ByteArray", "BinaryData", "ByteBuffer")
# Settings of Confluent's Avro converter, and the one value of each that we follow.
_AVRO_DEFAULTS = {
    "connect.meta.data": "true",
    "use.latest.version": "false",
    "use.latest.with.metadata": "",
    "use.schema.id": "-1",
    "use.schema.guid": "",
    "generalized.sum.type.support": "false",
    "schema.format": "",
    "rule.executors": "",
    "context.name.strategy": "",
}


@dataclass(frozen=True)
class Converter:
    # `key.converter` or `value.converter`
    name: str
    settings: Settings
    encoding: str
    fills_defaults: bool = False
    has_decimal_numbers: bool = False
    # It takes only bytes, which in practice is an outbox's payload.
    is_for_bytes: bool = False

    @property
    def has_schema(self) -> bool:
        return self.encoding in ("avro", "json_with_schema")


def converter(part: str, settings: Settings, worker: Settings, report: Report) -> Converter:
    """Connect takes a converter's settings only from the file that names its class."""
    name = f"{part}.converter"
    if not settings.given(name):
        for ignored in settings.under(name).names():
            settings.raw(f"{name}.{ignored}")
            report.to_do[f"{name}.{ignored}"] = f"Connect passes over it without {name}, so it was left out."
    owner = settings if settings.given(name) else worker
    given, own = owner.text(name), owner.under(name)
    kind = class_name(given, *_PACKAGES).removesuffix("Converter")
    if not given:
        report.assumed[name] = (
            "JsonConverter with schemas, as Kafka Connect is shipped. Give the worker's file with --worker if not."
        )
    if kind in ("", "Json"):
        has_schema = own.flag("schemas.enable", default=True)
        is_numeric = own.choice("decimal.format", ("base64", "numeric"), "base64") == "numeric"
        fills = own.flag("replace.null.with.default", default=True)
        return Converter(name, own, "json_with_schema" if has_schema else "json", fills, is_numeric)
    if kind == "Avro" or given == _APICURIO:
        (_check_apicurio if given == _APICURIO else _check_confluent)(own, report)
        return Converter(name, own, "avro", not own.flag("ignore.default.for.nullables"))
    if kind == "String" or kind in _BYTES:
        if own.text("converter.encoding", default="utf8").lower().replace("-", "") != "utf8":
            report.refused[f"{name}.converter.encoding"] = "Text is always UTF-8."
        return Converter(name, own, "text", is_for_bytes=kind in _BYTES)
    own.raw(*own.names())
    report.refused[name] = (
        f"{given} has no counterpart. The encodings are Avro, JSON and text, or a hook's bytes."
    )
    return Converter(name, own, "json")


def _check_confluent(own: Settings, report: Report) -> None:
    for name, default in _AVRO_DEFAULTS.items():
        if own.text(name, default=default).lower() != default:
            report.refused[own.prefix + name] = (
                "The bridge writes Debezium's own schemas, and registers them."
            )
    for name in ("key.schema.id.serializer", "value.schema.id.serializer"):
        if own.text(name).rpartition(".")[2] not in ("", "PrefixSchemaIdSerializer"):
            report.refused[own.prefix + name] = "A schema's id stands before the record, and in no header."
    _check_subjects(own, report, "key.subject.name.strategy", "value.subject.name.strategy")
    if not own.flag("auto.register.schemas", default=True):
        report.to_do[own.prefix + "auto.register.schemas"] = (
            "The bridge registers its schemas. Give it that right."
        )


def _check_apicurio(own: Settings, report: Report) -> None:
    registry = own.under("apicurio.registry")
    # Version 3 frames records as Confluent does unless told otherwise.
    is_3 = "/v3" in registry.raw("url")
    has_content_ids = (
        own.text("apicurio.registry.use-id", "apicurio.use-id", default="contentId" * is_3) == "contentId"
    )
    is_framed = registry.flag("as-confluent", default=is_3) or "Legacy4Byte" in registry.text("id-handler")
    if not (is_framed and has_content_ids) or registry.flag("headers.enabled", default=not is_3):
        report.refused[own.prefix.rstrip(".")] = (
            "Records get Confluent's framing, which Apicurio's converter writes only with as-confluent=true, "
            "headers.enabled=false and use-id=contentId."
        )
    _check_subjects(registry, report, "artifact-resolver-strategy")


def _check_subjects(own: Settings, report: Report, *names: str) -> None:
    for name in names:
        if own.text(name).rpartition(".")[2] not in ("", "TopicNameStrategy", "TopicIdStrategy"):
            report.refused[own.prefix + name] = "Subjects are always <topic>-key and <topic>-value."
