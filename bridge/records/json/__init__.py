"""Plain values as JSON, in the way of Kafka Connect's JsonConverter."""
