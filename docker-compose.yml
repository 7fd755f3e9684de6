# The whole pipeline on one machine, for trying it out. See docs/guides/deployment.md.
name: walbridge

x-walbridge: &walbridge
  environment:
    WALBRIDGE_POSTGRES__PASSWORD: &password ${POSTGRES_PASSWORD:-walbridge}
  configs:
    - {source: walbridge, target: /etc/walbridge/walbridge.toml}
  read_only: true
  # Spark unpacks native libraries there, and loads them.
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  init: true
  restart: unless-stopped
  stop_grace_period: 60s

x-patience: &patience
  interval: 5s
  timeout: 15s
  retries: 5
  start_period: 120s

services:
  postgres:
    build: deploy/postgres
    command:
      - postgres
      - --wal_level=logical
      - --shared_preload_libraries=pglogical
      - --max_slot_wal_keep_size=10GB
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: *password
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *patience
      # Over TCP, because the server that runs the first-time SQL listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres, --dbname=shop]

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # With the defaults, a single broker never starts a transaction.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *patience
      interval: 15s
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]

  registry:
    image: confluentinc/cp-schema-registry:7.9.2
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
      SCHEMA_REGISTRY_KAFKASTORE_TOPIC_REPLICATION_FACTOR: 1
    ports: ["127.0.0.1:8081:8081"]
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8081/config"]

  bridge:
    <<: *walbridge
    build: {context: ., target: bridge}
    command: [run]
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}
      registry: {condition: service_healthy}
    ports: ["127.0.0.1:9187:9187"]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9187/readyz')"]

  mirror:
    <<: *walbridge
    build: {context: ., target: mirror}
    command: [mirror]
    depends_on:
      bridge: {condition: service_healthy}
    volumes: ["warehouse:/var/lib/walbridge"]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9188/readyz')"]

configs:
  walbridge:
    file: deploy/walbridge.toml

volumes:
  postgres:
  kafka:
  warehouse:
