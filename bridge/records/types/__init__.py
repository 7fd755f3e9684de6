"""From PostgreSQL's types and names to Avro's and Kafka's."""
