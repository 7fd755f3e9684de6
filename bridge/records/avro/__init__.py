"""From schemas to Avro schemas, and from rows to Kafka records."""
