"""Small inputs for the monitor, and a reader of its output."""

from collections import defaultdict

import httpx
from prometheus_client.parser import text_string_to_metric_families

from bridge.config import Config
from bridge.config.mirror import Mirror
from bridge.tables.schema import TableName, TableSchema
from bridge.tables.state import TableState

ORDERS = TableName("public", "orders")


def config_listening_on(address: str | None) -> Config:
    return Config.model_validate(
        {
            "name": "shop",
            "postgres": {"dsn": "host=127.0.0.1"},
            "kafka": {"bootstrap_servers": "127.0.0.1:9092"},
            "registry": {"url": "http://127.0.0.1:8081"},
            "monitor": {"listen": address},
        }
    )


def mirror_listening() -> Config:
    return config_listening_on(None).model_copy(update={"mirror": Mirror(listen="127.0.0.1:0")})


def state(name: str = ORDERS.name, **fields) -> TableState:
    return TableState(TableSchema(1, ORDERS.schema, name, columns=()), **fields)


def scrape(http: httpx.Client) -> dict[str, dict[tuple[str, ...], float]]:
    """Values by metric, then by their labels other than `bridge`, in the order of the labels' names."""
    found = defaultdict(dict)
    for family in text_string_to_metric_families(http.get("/metrics").raise_for_status().text):
        for sample in family.samples:
            labels = tuple(value for name, value in sorted(sample.labels.items()) if name != "bridge")
            found[sample.name][labels] = sample.value
    return dict(found)
