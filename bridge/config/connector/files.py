"""Reads the settings of a connector or a worker from JSON, .properties or Strimzi's YAML."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import javaproperties
import yaml

from bridge.config.text import decode
from bridge.errors import ConfigError

MAX_BYTES = 1 << 20
_FORMS = "Give one connector, as JSON, as .properties, or as a Strimzi KafkaConnector."
_YAML = re.compile(r"""^[ -]*["']?(apiVersion|kind)["']?\s*:\s""", re.MULTILINE)


@dataclass(frozen=True)
class ConnectorFile:
    settings: dict[str, str]
    # From a KafkaConnect resource in the same file.
    worker: dict[str, str] = field(default_factory=dict)


def read_connector(file: Path) -> ConnectorFile:
    documents = _documents(file)
    connectors = [settings for document in documents for settings in _connectors(document)]
    ours = [settings for settings in connectors if "postgres" in str(settings.get("connector.class")).lower()]
    if len(ours) > 1:
        raise ConfigError(
            f"{file} holds {len(ours)} PostgreSQL connectors.", "Import each from a file of its own."
        )
    if not connectors:
        raise ConfigError(f"{file} holds no connector: it has no connector.class.", _FORMS)
    workers = [_strimzi_worker(document) for document in documents if document.get("kind") == "KafkaConnect"]
    return ConnectorFile(
        _as_text((ours or connectors)[0], file), _as_text(workers[0], file) if workers else {}
    )


def read_worker(file: Path) -> dict[str, str]:
    for document in _documents(file):
        if document.get("kind") == "KafkaConnect":
            return _as_text(_strimzi_worker(document), file)
        if "connector.class" not in document and {"bootstrap.servers", "value.converter"} & document.keys():
            return _as_text(document, file)
    raise ConfigError(
        f"{file} is not a Kafka Connect worker's file.",
        "Give its .properties, which have bootstrap.servers, or a Strimzi KafkaConnect.",
    )


def _documents(file: Path) -> list[dict[str, Any]]:
    """Errors give a line's number and never its text, which may hold a password."""
    text = _read(file)
    try:
        if file.suffix.lower() == ".json" or text.lstrip().startswith(("{", "[")):
            parsed = json.loads(text, parse_int=str, parse_float=str)
        elif file.suffix.lower() in (".yaml", ".yml") or _YAML.search(text):
            parsed = list(yaml.load_all(text, _TextLoader))
        else:
            parsed = javaproperties.loads(text)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{file} is not valid JSON: {error.msg.removesuffix(' at')}, at line {error.lineno}.",
            "Correct it, or save what Kafka Connect returns for GET /connectors/NAME.",
        ) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + 1}" if mark else ""
        raise ConfigError(
            f"{file} is not valid YAML{where}.", "Correct it. A Helm template must be rendered first."
        ) from None
    except javaproperties.InvalidUEscapeError:
        raise ConfigError(
            f"{file} has a \\u without four hex digits.", "Write a backslash as \\\\."
        ) from None
    except RecursionError:
        raise ConfigError(f"{file} is nested too deeply to be a connector.", _FORMS) from None
    documents = [
        each for each in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(each, dict)
    ]
    # `kubectl get` wraps resources in a list.
    listed = [item for each in documents if isinstance(each.get("items"), list) for item in each["items"]]
    return documents + [item for item in listed if isinstance(item, dict)]


class _TextLoader(yaml.SafeLoader):
    """Leaves `no`, `010` and `1.10` as the text that Kafka Connect would get."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _read(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigError(f"{file} is larger than 1 MiB, which no connector is.", _FORMS)
        return decode(data)
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8.", "Save it as UTF-8.") from None


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return child if isinstance(child := parent.get(key), dict) else {}


def _connectors(document: dict[str, Any]) -> list[dict[str, Any]]:
    if document.get("kind") == "KafkaConnector":
        spec = _table(document, "spec")
        return [_table(spec, "config") | {"connector.class": spec.get("class")}]
    # GET /connectors?expand=info gives each connector under its name.
    expanded = [_table(_table(_table(document, name), "info"), "config") for name in document]
    return [each for each in (document, _table(document, "config"), *expanded) if "connector.class" in each]


def _strimzi_worker(resource: dict[str, Any]) -> dict[str, Any]:
    spec = _table(resource, "spec")
    worker = _table(spec, "config") | {"bootstrap.servers": spec.get("bootstrapServers")}
    login = _table(spec, "authentication")
    has_sasl = login.get("type") in ("plain", "scram-sha-256", "scram-sha-512")
    if has_sasl:
        worker |= {"sasl.mechanism": login["type"].upper(), "sasl.username": login.get("username")}
    elif login:
        worker["authentication.type"] = login.get("type")
    if has_sasl or "tls" in spec:
        worker["security.protocol"] = "SASL_" * has_sasl + ("SSL" if "tls" in spec else "PLAINTEXT")
    if _table(spec, "tls").get("trustedCertificates"):
        worker["ssl.truststore.location"] = "tls.trustedCertificates"
    return worker


def _as_text(settings: dict[str, Any], file: Path) -> dict[str, str]:
    """Kafka Connect holds every value as text, and trims it."""
    texts = {}
    for name, value in settings.items():
        parts = value if isinstance(value, list) else [value]
        if value is not None and not all(isinstance(part, str | bool) for part in parts):
            raise ConfigError(
                f"The setting {str(name)[:100]!r} in {file} is not text.",
                "Write each setting with its whole dotted name. In YAML, put a value with { in quotes.",
            )
        if value is not None:
            text = ",".join(str(part).lower() if isinstance(part, bool) else part for part in parts)
            if re.search("[\0\ud800-\udfff]", f"{name}{text}"):
                raise ConfigError(f"{file} has a NUL or half a character.", "Save it as UTF-8.")
            texts[str(name).strip()] = text.strip()
    return texts
