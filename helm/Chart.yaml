apiVersion: v2
name: walbridge
description: Exactly-once change data capture from PostgreSQL to Kafka and Iceberg
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
keywords: [postgresql, kafka, cdc, iceberg]
