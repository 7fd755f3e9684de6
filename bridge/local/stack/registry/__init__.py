"""A small registry with Confluent's REST API, for Avro. It is for the demo and tests, not for production."""
