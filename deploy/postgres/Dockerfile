# The official image has the PostgreSQL project's apt repository set up, which has pglogical.
FROM postgres:15-bookworm
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-15-pglogical \
    && rm -rf /var/lib/apt/lists/*
COPY shop.sql /docker-entrypoint-initdb.d/
