"""Tries the catalog and its object store with little patience, so that a wrong setting is named at once.

It goes through Iceberg's own clients, so it logs in exactly as the mirror will. It changes nothing.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.sql import SparkSession

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.spark.iceberg_catalog import attach_iceberg_catalog, catalog_properties, namespace_of, uses
from bridge.spark.redaction import redacted
from bridge.spark.session import explained, java_class, jvm

SECONDS = 5
_S3 = "org.apache.iceberg.aws.s3.S3FileIO"


def check_lake(spark: SparkSession, config: Config) -> None:
    """Raises what `[mirror.catalog_properties]` would lead to. The clients' own retries would take minutes."""
    if not config.mirror.catalog_properties:
        return
    with explained():
        name = attach_iceberg_catalog(spark, config)
    given = catalog_properties(config.mirror)
    properties = given | _impatient(given)
    utilities, iceberg = java_class(spark, "org.apache.iceberg.CatalogUtil"), jvm(spark).org.apache.iceberg
    hadoop = iceberg.spark.SparkUtil.hadoopConfCatalogOverrides(spark._jsparkSession, name)
    cuts = iceberg.catalog.TableIdentifier.parse(f"{namespace_of(config)}.cuts")
    with _naming(given.get("uri", "")):
        catalog = utilities.buildIcebergCatalog(name, properties, hadoop)
    try:
        with _naming(given.get("uri", "")):
            exists = _is_set_up(catalog) and catalog.tableExists(cuts)
        warehouse = given.get("warehouse", "")
        # A REST catalog may hand out the store's address and credentials only with a table.
        knows_store = not uses(config.mirror, "rest") or "s3.access-key-id" in given
        with _naming(warehouse, given.get("s3.endpoint", "")):
            if exists:
                table = catalog.loadTable(cuts)
                _read(table.io(), table.operations().current().metadataFileLocation())
            elif knows_store and re.match(r"s3[an]?://", warehouse):
                store = utilities.loadFileIO(given.get("io-impl", _S3), properties, hadoop)
                _read_nothing(store, f"{warehouse.rstrip('/')}/walbridge-check")
    finally:
        # Not every catalog has anything to close.
        with suppress(Py4JError):
            catalog.close()


def _impatient(given: dict[str, str]) -> dict[str, str]:
    millis = str(SECONDS * 1000)
    settings = {
        "rest.client.max-retries": "1",
        "rest.client.connection-timeout-ms": millis,
        "rest.client.socket-timeout-ms": millis,
        "http-client.apache.connection-timeout-ms": millis,
        "http-client.apache.socket-timeout-ms": millis,
        "s3.retry.num-retries": "1",
        "s3.retry.min-wait-ms": "50",
        "jdbc.init-catalog-tables": "false",
        # A later version would be put in place, which is a change.
        "jdbc.schema-version": "V0",
    }
    if given.get("uri", "").startswith("jdbc:postgresql:"):
        settings["jdbc.loginTimeout"] = str(SECONDS)
    # The user's own timeouts say that their servers need longer.
    return {key: value for key, value in settings.items() if not ("imeout" in key and key in given)}


def _is_set_up(catalog: Any) -> bool:
    """False for a JDBC catalog whose own tables the mirror has yet to create."""
    if not catalog.getClass().getName().endswith(".JdbcCatalog"):
        return True
    try:
        catalog.listNamespaces()
    except Py4JJavaError as error:
        cause = error.java_exception.getCause()
        # "No such table" in PostgreSQL, MySQL and Derby. SQLite has no states.
        if cause is None or cause.getSQLState() not in ("42P01", "42S02", "42X05", None):
            raise
        return False
    return True


def _read(store: Any, location: str) -> None:
    stream = store.newInputFile(location).newStream()
    try:
        stream.read()
    finally:
        stream.close()


def _read_nothing(store: Any, location: str) -> None:
    """Asks for an object that is not there. Only the answer to GET tells a missing key from a missing bucket."""
    try:
        _read(store, location)
    except Py4JJavaError as error:
        answer = f"{error.java_exception.toString()} {error.java_exception.getCause()}"
        # A policy may deny this key and allow the mirror's. Wrong credentials get other answers.
        if not re.search(r"NoSuchKey|AccessDenied", answer):
            raise
    finally:
        store.close()


@contextmanager
def _naming(*addresses: str) -> Iterator[None]:
    """Adds the address that was tried, which the clients' messages often leave out."""
    try:
        with explained():
            yield
    except BridgeError as error:
        if any(addresses):
            error.cause = f"{error.cause} ({redacted(' at '.join(filter(None, addresses)))})"
        raise
