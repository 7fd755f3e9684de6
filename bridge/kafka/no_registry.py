"""What takes the registry's place in a bridge that has no Avro output."""

from bridge.kafka.formats import NO_SCHEMA_ID, AvroSchema


class NoRegistry:
    """The `Schemas` port. The bridge's own topics have fixed schemas, which their readers bring along."""

    def holds(self, subject: str, schema: AvroSchema, schema_id: int) -> bool:
        return True

    def order_schema(self, subject: str, schema: AvroSchema) -> None:
        pass

    def register(self, subject: str, schema: AvroSchema) -> int:
        return NO_SCHEMA_ID
