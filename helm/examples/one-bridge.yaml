bridges:
  shop: {}

config:
  postgres:
    dsn: host=db dbname=shop user=walbridge
    tables: ["public.*"]
  kafka:
    bootstrap_servers: kafka:9092
  registry:
    url: http://registry:8081

secrets:
  postgres.password: {name: walbridge-postgres, key: password}
