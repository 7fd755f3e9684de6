"""From shapes to Avro schemas, and from rows to Kafka records."""
