"""The manual's catalogs, with the addresses of the servers that the tests run."""

import re
import tomllib
from importlib.util import find_spec
from pathlib import Path

import duckdb
from psycopg.conninfo import conninfo_to_dict

from bridge.local.stack.lakehouse import Lakehouse
from tests.support.bridge import ROOT, Bridge


def shown(heading: str, language: str, lakehouse: Lakehouse, name: str = "shop") -> list[str]:
    """The blocks under a heading of docs/guides/lakehouse.md, for the bridge of that name."""
    page = (ROOT / "docs/guides/lakehouse.md").read_text(encoding="utf-8")
    section = page.partition(f"### {heading}\n")[2].partition("\n##")[0]
    for theirs, ours in {
        "http://catalog:8181": lakehouse.catalog_uri,
        "s3:9000": lakehouse.s3_endpoint.removeprefix("http://"),
        "the secret key": lakehouse.secret_key,
        "shop_public.": f"{name}_public.",
        "shop.cuts": f"{name}.cuts",
    }.items():
        section = section.replace(theirs, ours)
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


def _properties(heading: str, bridge: Bridge, lakehouse: Lakehouse) -> dict:
    (bridge.folder / "secrets").mkdir(exist_ok=True)
    (bridge.folder / "secrets/s3").write_text(f"{lakehouse.secret_key}\n")
    return tomllib.loads(shown(heading, "toml", lakehouse)[0])["mirror"]["catalog_properties"]


def rest_catalog(bridge: Bridge, lakehouse: Lakehouse) -> dict:
    return _properties("REST", bridge, lakehouse) | {
        "rest.auth.type": "sigv4",
        "rest.signing-name": "s3",
        "rest.signing-region": "us-east-1",
        "rest.access-key-id": lakehouse.access_key,
        "rest.secret-access-key_file": "secrets/s3",
    }


def jdbc_catalog(bridge: Bridge, lakehouse: Lakehouse, dsn: str) -> dict:
    properties, login = _properties("JDBC", bridge, lakehouse), conninfo_to_dict(dsn)
    (bridge.folder / "secrets/catalog").write_text(login["password"])
    uri = "jdbc:postgresql://{host}:{port}/{dbname}".format(**login)
    return properties | {"uri": uri, "jdbc.user": login["user"]}


def offline_duckdb(folder: Path) -> duckdb.DuckDBPyConnection:
    """With the extensions that were installed as Python packages, and no other."""
    settings = dict.fromkeys(["autoinstall_known_extensions", "autoload_known_extensions"], False)
    connection = duckdb.connect(config=settings | {"extension_directory": str(folder)})
    for name in ("httpfs", "avro", "iceberg"):
        package = Path(find_spec(f"duckdb_extension_{name}").origin).parent
        connection.load_extension(str(next(package.rglob(f"{name}.duckdb_extension"))))
    return connection
