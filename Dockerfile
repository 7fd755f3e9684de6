# The bridge:  docker build -t walbridge .
# The mirror:  docker build -t walbridge-mirror --target mirror .
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
# Debian keeps only the latest version of a package, so a pin would break the build at the next security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY pyproject.toml constraints.txt setup.py MANIFEST.in README.md LICENSE ./
COPY schemas schemas
COPY bridge bridge
# "aws" adds IAM logins.
ARG WALBRIDGE_EXTRAS=""
# Where it cannot compile, the package falls back to Python. An image must not do that unnoticed.
RUN python -m venv /opt/walbridge \
    && /opt/walbridge/bin/pip install --no-cache-dir --constraint constraints.txt ".${WALBRIDGE_EXTRAS:+[$WALBRIDGE_EXTRAS]}" \
    && /opt/walbridge/bin/python -I -c "import bridge.records._compiled, bridge.postgres._copy_data, bridge.kafka._enqueue"

FROM build AS build-bridge
# Only the local stack and its downloads need these.
RUN /opt/walbridge/bin/pip uninstall --yes avro pooch psutil py-rattler requests

FROM build AS build-mirror
# The jars are fetched now, so that the running mirror needs no way out to a Maven repository.
ARG WALBRIDGE_MAVEN_MIRROR=""
ARG WALBRIDGE_EXTRAS=""
ENV WALBRIDGE_CACHE_DIR=/opt/walbridge/cache
RUN /opt/walbridge/bin/pip install --no-cache-dir --constraint constraints.txt ".[spark]" \
    && /opt/walbridge/bin/python -I -c "from bridge.local import downloads; downloads.fetch('spark'); downloads.fetch('iceberg-aws')" \
    && case "$WALBRIDGE_EXTRAS" in *aws*) \
        /opt/walbridge/bin/python -I -c "from bridge.local import downloads; downloads.fetch('aws')";; esac \
    && /opt/walbridge/bin/pip uninstall --yes avro psutil py-rattler

FROM ${PYTHON_IMAGE} AS runtime
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp walbridge \
    && install --directory --owner walbridge --group walbridge /var/lib/walbridge
ENV PATH=/opt/walbridge/bin:$PATH \
    HOME=/tmp
# Commands look for walbridge.toml here.
WORKDIR /etc/walbridge
ENTRYPOINT ["walbridge"]

FROM runtime AS mirror
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-mirror /opt/walbridge /opt/walbridge
ENV WALBRIDGE_CACHE_DIR=/opt/walbridge/cache
USER 10001:10001
CMD ["mirror"]

FROM runtime AS bridge
COPY --from=build-bridge /opt/walbridge /opt/walbridge
USER 10001:10001
EXPOSE 9187
CMD ["run"]
