"""Pieces of connectors."""

SECRET = "hunter2"
JSON = "org.apache.kafka.connect.json.JsonConverter"
AVRO = "io.confluent.connect.avro.AvroConverter"
STRING = "org.apache.kafka.connect.storage.StringConverter"
KAFKA = "org.apache.kafka.connect.transforms."
FLATTEN = "io.debezium.transforms.ExtractNewRecordState"
OUTBOX = "io.debezium.transforms.outbox.EventRouter"

BASE = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "database.hostname": "db.invalid",
    "database.user": "cdc",
    "database.password": SECRET,
    "database.dbname": "store",
    "plugin.name": "pgoutput",
    "topic.prefix": "store",
}
PLAIN_JSON = {
    f"{part}.converter{key}": value
    for part in ("key", "value")
    for key, value in (("", JSON), (".schemas.enable", "false"))
}


def chain(**transforms):
    """Each is a class, or a class and its settings."""
    settings = {"transforms": ",".join(transforms)}
    for alias, transform in transforms.items():
        kind, own = (transform, {}) if isinstance(transform, str) else transform
        settings |= {f"transforms.{alias}.{key}": value for key, value in ({"type": kind} | own).items()}
    return settings


def on_topics(pattern):
    """The predicate `p`."""
    return {
        "predicates": "p",
        "predicates.p.type": f"{KAFKA}predicates.TopicNameMatches",
        "predicates.p.pattern": pattern,
    }
