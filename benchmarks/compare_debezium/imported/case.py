"""A connector file, read as Debezium reads it. Nothing here uses the importer's translation."""

import re
from dataclasses import dataclass
from pathlib import Path
from re import _parser
from typing import Any

from psycopg.conninfo import conninfo_to_dict

from bridge.config.connector.files import read_connector

PARTITIONS = 3
# Every setting that names a server, a login or a file. None of them reaches either tool.
_ADDRESSES = re.compile(
    r"(database\.(?!server\.name|dbname)|driver\.|schema\.history\.|producer\.|admin\.|consumer\.|signal\.|notification\."
    r"|openlineage\.|ssl\.|sasl\.|security\.).*"
    r"|.*(bootstrap\.servers|\.url|\.urls|\.auth\..*|converter\.(schema\.registry|apicurio)\..*|\.replication\.factor"
    r"|\.min\.insync\.replicas)|name"
)
_OLD_DELETE_MODES = {
    ("drop", "true"): "drop",
    ("drop", "false"): "delete-to-tombstone",
    ("none", "true"): "tombstone",
    ("rewrite", "true"): "rewrite",
    ("rewrite", "false"): "rewrite-with-tombstone",
}


def split(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def examples(expressions: str, parts: int) -> list[tuple[str, ...]]:
    """Dotted names that match: one for each alternative of each expression in the list."""
    found = []
    for expression in split(expressions):
        for text in _texts(_parser.parse(expression)):
            names = text.split(".")
            # A leading `.*` may stand for several parts.
            for name in (names, ["public", *names], ["public", "items", *names]):
                if len(name) == parts and all(name) and re.fullmatch(expression, ".".join(name), re.I):
                    found.append(tuple(name))
                    break
    return list(dict.fromkeys(found))


def _texts(nodes: Any) -> list[str]:
    texts = [""]
    for kind, value in nodes:
        match str(kind):
            case "LITERAL":
                choices = [chr(value)]
            case "ANY":
                choices = ["."]
            case "SUBPATTERN":
                choices = _texts(value[3])
            case "BRANCH":
                choices = [text for branch in value[1] for text in _texts(branch)]
            case "IN" | "NOT_LITERAL":
                choices = [_member(kind, value)]
            case "MAX_REPEAT" | "MIN_REPEAT":
                inner = _texts(value[2])
                choices = ["x"] if inner == ["."] else [text * max(value[0], 1) for text in inner]
                choices += [".x"] * (inner == ["."]) + [""] * (value[1] == 1)
            case _:
                choices = [""]
        texts = [text + choice for text in texts for choice in choices][:50]
    return texts


def _member(kind: object, members: Any) -> str:
    first, value = members[0] if str(kind) == "IN" else (kind, members)
    named = {"LITERAL": lambda: chr(value), "RANGE": lambda: chr(value[0])}
    return named.get(str(first), lambda: "7" if "DIGIT" in str(value) else "x")()


@dataclass(frozen=True)
class Case:
    name: str
    # The file's settings, without addresses.
    settings: dict[str, str]

    @classmethod
    def read(cls, file: Path) -> "Case":
        settings = read_connector(file).settings
        kept = {key: value for key, value in settings.items() if not _ADDRESSES.fullmatch(key)}
        return cls(re.sub(r"[^a-z0-9]+", "_", file.stem.lower())[:30], kept)

    @property
    def prefix(self) -> str:
        return self.current["topic.prefix"]

    @property
    def current(self) -> dict[str, str]:
        """With the names that today's Debezium knows. It would pass over the old ones in silence."""
        settings = dict(self.settings)
        settings.setdefault("topic.prefix", settings.get("database.server.name", ""))
        for key, value in self.settings.items():
            if old := re.fullmatch(r"(schema|table|column)\.(white|black)list", key):
                # A list that can match no table worked only where it was already passed over.
                if old[1] != "table" or examples(value, 2):
                    settings.setdefault(f"{old[1]}.{'in' if old[2] == 'white' else 'ex'}clude.list", value)
            elif old := re.fullmatch(r"(transforms\.[^.]+)\.(delete\.handling\.mode|drop\.tombstones)", key):
                mode = settings.get(f"{old[1]}.delete.handling.mode", "drop")
                drops = settings.get(f"{old[1]}.drop.tombstones", "true")
                settings.setdefault(
                    f"{old[1]}.delete.tombstone.handling.mode", _OLD_DELETE_MODES.get((mode, drops), mode)
                )
            elif old := re.fullmatch(r"(transforms\.[^.]+)\.(white|black)list", key):
                settings.setdefault(f"{old[1]}.{'in' if old[2] == 'white' else 'ex'}clude", value)
        if settings.get("snapshot.mode") in ("never", "schema_only"):
            settings["snapshot.mode"] = "no_data"
        return settings

    def transforms(self, kind: str = "") -> list[dict[str, str]]:
        """The settings of each transform whose class has `kind` in its name."""
        settings, chain = self.current, []
        for alias in split(settings.get("transforms", "")):
            start = f"transforms.{alias}."
            own = {key.removeprefix(start): value for key, value in settings.items() if key.startswith(start)}
            chain += [own] * (kind in own.get("type", ""))
        return chain

    @property
    def has_bare_values(self) -> bool:
        return bool(re.search("Byte|Binary|String", self.settings.get("value.converter", "")))

    def is_avro(self, part: str) -> bool:
        return "Avro" in self.settings.get(f"{part}.converter", "")

    def local(self, settings: dict[str, str], dsn: str, registry: str) -> dict[str, str]:
        """`settings`, with the addresses of our own servers."""
        login = conninfo_to_dict(dsn)
        local = {
            "topic.creation.default.partitions": str(PARTITIONS),
            **settings,
            "topic.creation.default.replication.factor": "1",
            "database.hostname": str(login["host"]),
            **{f"database.{key}": str(login[key]) for key in ("port", "user", "password", "dbname")},
        }
        for part in filter(self.is_avro, ("key", "value")):
            local[f"{part}.converter"] = "io.confluent.connect.avro.AvroConverter"
            local[f"{part}.converter.schema.registry.url"] = registry
        return local
