"""A client for Confluent's schema registry API."""

import json
from collections.abc import Callable
from contextlib import suppress

from bridge.config import model
from bridge.errors import ConfigError, DataError, SchemaRefused, SetupError
from bridge.kafka.formats import AvroSchema
from bridge.kafka.registry_http import Denied, RegistryHttp, escape
from bridge.kafka.registry_listing import Listing, SubjectNames, is_same_schema
from bridge.kafka.registry_orders import Orders
from bridge.kafka.registry_override import Override, Overrides

# The subject exists, and the registry does not see this schema among its versions.
_SCHEMA_NOT_FOUND = 40403


class Registry:
    """The `Schemas` port, on a registry that speaks Confluent's API."""

    def __init__(
        self,
        settings: model.Registry | None,
        pulse: Callable[[], None] = lambda: None,
        *,
        bridge: str | None = None,
    ) -> None:
        """`bridge` is the name of the bridge that registers schemas. Readers need none."""
        if settings is None:
            raise ConfigError(
                "This reads Avro, and the configuration has no [registry].",
                "Add that section, and an output that writes Avro.",
            )
        self._http = RegistryHttp(settings, pulse)
        self.url = self._http.url
        self._overrides = Overrides(self._http, bridge) if bridge else None
        self._may_override = settings.on_incompatible == "override"
        self._listing = Listing(self._http)
        self._names = SubjectNames(self._http)
        self._orders = Orders(self._find_or_add, pulse)
        self._schemas: dict[int, AvroSchema] = {}

    def close(self) -> None:
        self._orders.close()
        self._http.close()

    def check_access(self, subject: str) -> None:
        """Raises if the registry is away or refuses the role. The subject need not exist."""
        self._numbers(subject)

    def lookup(self, subject: str, schema: AvroSchema) -> int | None:
        path = f"/subjects/{escape(subject)}"
        found, error_code = self._http.ask("POST", path, {"schema": json.dumps(schema)})
        if error_code == _SCHEMA_NOT_FOUND:
            # Confluent 7.9.0 and 7.9.1 find nothing by look-up once default metadata is set.
            latest = self._http.call("GET", f"{path}/versions/latest")
            found = latest if latest and is_same_schema(latest["schema"], schema) else None
        return None if found is None else self._http.id_in(found)

    def holds(self, subject: str, schema: AvroSchema, schema_id: int) -> bool:
        """Whether the subject is still there, and the id still stands for this schema."""
        if self._listing.shows(subject, schema, schema_id) or self.lookup(subject, schema) == schema_id:
            return True
        if not self._numbers(subject):
            return False
        found = self._http.call("GET", f"/schemas/ids/{schema_id}?subject={escape(subject)}")
        return found is not None and is_same_schema(found["schema"], schema)

    def order_schema(self, subject: str, schema: AvroSchema) -> None:
        # A set-up that is refused halfway must not have changed subjects that may be another producer's.
        if self._names.lacks(subject):
            self._orders.place(subject, schema)

    def register(self, subject: str, schema: AvroSchema) -> int:
        try:
            ordered = self._orders.take(subject, schema)
            return self._find_or_add(subject, schema) if ordered is None else ordered
        except SchemaRefused as refused:
            if not (self._may_override and self._overrides):
                raise
            # Under a rate limit they would hold up the request that puts the level back.
            self._orders.await_all()
            with self._overrides.lifted(subject, refused.cause):
                return self._add_version(subject, schema)

    def unfinished_override(self) -> Override | None:
        return self._overrides.unfinished() if self._overrides else None

    def finish_override(self) -> None:
        if self._overrides:
            self._overrides.finish()

    def schema(self, schema_id: int) -> AvroSchema:
        if schema_id not in self._schemas:
            found = self._http.call("GET", f"/schemas/ids/{schema_id}")
            if found is None:
                raise DataError(
                    f"The registry at {self.url} has no schema {schema_id}.",
                    "Check that registry.url names the registry that the bridge writes to.",
                )
            self._schemas[schema_id] = json.loads(found["schema"])
        return self._schemas[schema_id]

    def versions(self, subject: str) -> list[tuple[int, AvroSchema]]:
        """The id and schema of each version, oldest first. Empty for an unknown subject."""
        path = f"/subjects/{escape(subject)}/versions"
        found = (self._http.call("GET", f"{path}/{version}") for version in self._numbers(subject))
        return [(self._http.id_in(version), json.loads(version["schema"])) for version in found if version]

    def compatibility(self) -> str | None:
        """The registry's own level. None if the role may not read it, as one that is limited to some subjects."""
        try:
            found = self._http.call("GET", "/config")
        except Denied:
            return None
        return None if found is None else str(found.get("compatibilityLevel", "BACKWARD"))

    def _numbers(self, subject: str) -> list[int]:
        return self._http.call("GET", f"/subjects/{escape(subject)}/versions") or []

    def _find_or_add(self, subject: str, schema: AvroSchema) -> int:
        if self._names.lacks(subject):
            # If it is there after all, a registry gives the id that the schema has, or refuses.
            with suppress(SetupError, SchemaRefused):
                return self._add_version(subject, schema)
        # Looking first lets a role that may only read work with schemas that were registered for it.
        known = self.lookup(subject, schema)
        return self._add_version(subject, schema) if known is None else known

    def _add_version(self, subject: str, schema: AvroSchema) -> int:
        path = f"/subjects/{escape(subject)}/versions"
        schema_id = self._http.id_in(self._http.change("POST", path, {"schema": json.dumps(schema)}))
        self._names.add(subject)
        return schema_id
