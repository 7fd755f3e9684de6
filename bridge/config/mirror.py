"""The keys of `[mirror]`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from bridge.config.fields import (
    Address,
    FoldCase,
    Properties,
    Section,
    SlotName,
    TablePatterns,
    flatten_cased,
    is_secret_name,
)
from bridge.config.layout import Layouts

_Dashes = BeforeValidator(lambda value: value.replace("-", "_") if isinstance(value, str) else value)
_WithSecrets = Annotated[dict[str, str | SecretStr], BeforeValidator(flatten_cased)]
_CATALOG_TYPES = ("rest", "jdbc", "glue", "hive", "hadoop", "nessie", "bigquery")


def _usable_catalog(given: dict[str, str | SecretStr]) -> dict[str, str | SecretStr]:
    if given and len(given.keys() & {"type", "catalog-impl"}) != 1:
        raise ValueError("it needs either `type` or `catalog-impl`")
    kind = str(given.get("type", "")).lower()
    if "type" in given and kind not in _CATALOG_TYPES:
        raise ValueError(f"`type` must be one of {', '.join(_CATALOG_TYPES)}")
    for name in {"rest": ["uri"], "jdbc": ["uri", "warehouse"], "hadoop": ["warehouse"]}.get(kind, []):
        if not given.get(name):
            raise ValueError(f"a {kind} catalog needs `{name}`")
    if re.search(r"(?i)password=|://[^/@]*:[^/@]*@", str(given.get("uri", ""))):
        raise ValueError("`uri` has a password, which Iceberg would log: give it as `jdbc.password_file`")
    for name, value in given.items():
        if name.startswith(("table-default.", "table-override.")) and (
            isinstance(value, SecretStr) or is_secret_name(name)
        ):
            raise ValueError(f"`{name}` would store a secret in each table's properties")
    return given


class Mirror(Section):
    warehouse: Path = Field(Path("warehouse"), description="The folder of the embedded Iceberg catalog.")
    catalog: str | None = Field(
        None,
        min_length=1,
        description="An Iceberg catalog of the Spark session, in place of `warehouse`. With "
        "`catalog_properties`, the name that their catalog gets.",
    )
    catalog_properties: Annotated[_WithSecrets, AfterValidator(_usable_catalog)] = Field(
        {},
        repr=False,
        description="Iceberg's own settings of a catalog, in place of `warehouse`. "
        "`<name>_file` or `<name>_command` gives one as a secret.",
    )
    spark: _WithSecrets = Field(
        {},
        repr=False,
        description="Further Spark settings, with secrets in the same forms. `spark.jars` are added to ours.",
    )
    namespace: SlotName | None = Field(
        None, description="Holds the table of cuts, and prefixes each schema's namespace. Default: `name`."
    )
    tables: TablePatterns = Field(("*.*",), min_length=1, description="The captured tables to mirror.")
    exclude_tables: TablePatterns = Field((), description="Tables to leave out although `tables` matches.")
    layout: Layouts = Field({}, description="A layout for each table or pattern of tables.")
    history: TablePatterns = Field((), description="Tables of which every version of a row is kept too.")
    write_mode: Annotated[Literal["merge_on_read", "copy_on_write"], FoldCase, _Dashes] = Field(
        "merge_on_read",
        description="`copy_on_write` rewrites data files, for engines that cannot read delete files.",
    )
    format_version: int = Field(2, ge=2, le=3, description="Iceberg's table format.")
    follow_renames: bool = Field(
        False, description="Rename an Iceberg table with its source, instead of starting a new one."
    )
    interval_seconds: float = Field(10, ge=0, le=86_400, description="The least time between two batches.")
    batch_records: int = Field(
        2_000_000, ge=1, description="The most records in a batch. A larger transaction is applied whole."
    )
    keep_cuts_hours: float = Field(
        6, ge=0, le=200_000, description="Older cuts expire, unless they were given a name."
    )
    upkeep_minutes: float = Field(
        60, ge=0, le=1_000_000, description="The time between rounds of compaction and expiry."
    )
    memory: str = Field("2g", pattern=r"^[1-9][0-9]*[mg]$", description="The heap of local Spark.")
    listen: Address | None = Field(
        None, description="`host:port` for the mirror's `/metrics`, `/healthz` and `/readyz`. Off unless set."
    )
    kafka_properties: Properties = Field(
        {},
        repr=False,
        description="Passed to Spark's Java client, after what is translated from `kafka.properties`.",
    )

    @model_validator(mode="after")
    def _catalog_can_rename(self) -> "Mirror":
        if self.follow_renames and (self.is_embedded or self.catalog_properties.get("type") == "hadoop"):
            raise ValueError("`follow_renames` needs a catalog that can rename tables, which a folder cannot")
        return self

    @property
    def is_embedded(self) -> bool:
        """Whether the tables are in the folder `warehouse`."""
        return self.catalog is None and not self.catalog_properties
