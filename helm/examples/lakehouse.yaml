# A bridge whose mirror is in a REST catalog on S3, and runs on a Spark cluster.
bridges:
  shop: {}

config:
  postgres:
    dsn: host=postgres dbname=shop user=walbridge
  kafka:
    bootstrap_servers: kafka:9092
  registry:
    url: http://registry:8081
  mirror:
    catalog_properties:
      type: rest
      uri: http://catalog:8181
      warehouse: s3://warehouse/
      client.region: us-east-1
      s3.endpoint: http://s3:9000
      s3.path-style-access: true
      s3.access-key-id: walbridge-lake
    spark:
      spark.cores.max: 8
      spark.executor.memory: 4g
    layout:
      public.events:
        mode: log
        partition_by: [day(_commit_time)]
        properties:
          write.target-file-size-bytes: 536870912

secrets:
  postgres.password: {name: walbridge-postgres, key: password}
  mirror.catalog_properties.s3.secret-access-key: {name: walbridge-lake, key: secret-key}

mirror:
  enabled: true
  # Without this, the pod runs local Spark.
  cluster:
    master: spark://spark-master:7077
