"""From rows to Kafka records: types, names, routes and encoders."""
