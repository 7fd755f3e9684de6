"""Decides, in one place, which Kafka errors pass by themselves and what to do about the others."""

import re

from confluent_kafka import KafkaError

from bridge import tls
from bridge.errors import BridgeError, DataError, LoginRefused, SetupError, Unavailable

_ACL = "An ACL is missing: allow {}. docs/security.md lists them all."
_TLS = "Check the broker's certificate, ssl.ca.location, and the host names by which the brokers are known."
_LOGIN = (
    "Check security.protocol, sasl.mechanism, sasl.username and kafka.sasl_password; "
    "with kafka.aws_iam, the IAM policy and the region."
)
_BROKER = re.compile(r"ssl://\[?([^/\]]+)\]?:(\d+)/")

# The broker does not say which operation it denied. The first entry that starts the activity tells.
_TOPIC_OPERATIONS = {
    "creating": "Create on the Topic, or make it beforehand",
    "looking up": "Write (or, for a reader, Read) on the Topic",
    "reading topic settings": "DescribeConfigs on the Topic",
    "reading": "Read on the Topic",
    "": "Write on the Topic",
}

_REMEDIES = {
    KafkaError._AUTHENTICATION: _LOGIN,
    KafkaError.SASL_AUTHENTICATION_FAILED: _LOGIN,
    KafkaError.UNSUPPORTED_SASL_MECHANISM: _LOGIN,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _ACL.format("Describe on the Group walbridge-<name>"),
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _ACL.format("this operation on the Cluster"),
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _ACL.format(
        "Write on the TransactionalId walbridge-<name>"
    ),
    KafkaError.INVALID_TRANSACTION_TIMEOUT: (
        "Lower kafka.transaction_timeout_seconds, or raise the broker's transaction.max.timeout.ms."
    ),
    KafkaError.INVALID_REPLICATION_FACTOR: "Set kafka.replication_factor to at most the number of brokers.",
    KafkaError.INVALID_PARTITIONS: "Correct kafka.partitions.",
    KafkaError.INVALID_CONFIG: "Correct kafka.topic_config.",
    KafkaError.POLICY_VIOLATION: "Create the topic beforehand, as the cluster's policy wants it.",
    KafkaError.TOPIC_EXCEPTION: "Choose another `name`, or remove the topic that it collides with.",
    KafkaError.INVALID_RECORD: "Check the topic's cleanup.policy, and any validation that the broker does.",
}


def explain(error: KafkaError, doing: str) -> BridgeError:
    """Unlisted errors are tried again from the checkpoint, which is always safe. Fencing is among them:
    who leads is settled in PostgreSQL, and the broker also fences a transaction that timed out."""
    cause = f"Kafka, while {doing}: {error.str().rstrip('.')}."
    code = error.code()
    if code in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE):
        return DataError(cause, "Raise the topic's max.message.bytes. Nothing was lost.")
    if code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        operation = next(text for start, text in _TOPIC_OPERATIONS.items() if doing.startswith(start))
        return SetupError(cause, _ACL.format(operation))
    # A broker that goes away in the middle of a login has not refused it.
    interrupted = code == KafkaError._AUTHENTICATION and re.search(
        "Local: (Broker|Timed out)|Disconnected", cause
    )
    if _REMEDIES.get(code) == _LOGIN and not interrupted:
        return LoginRefused(cause, _LOGIN, "kafka")
    if code in _REMEDIES and not interrupted:
        return SetupError(cause, _REMEDIES[code])
    if "certificate verify failed" in cause and (broker := _BROKER.search(cause)):
        why = tls.diagnose(broker[1], int(broker[2]), check_name=True)
        return SetupError(
            f"Kafka, while {doing}: TLS to {broker[1]}:{broker[2]} failed. {why}" if why else cause, _TLS
        )
    # Under TLS 1.3 this comes after the handshake, as a transport error.
    if re.search(r"alert (bad certificate|certificate|unknown ca|unsupported certificate)", cause):
        return SetupError(
            f"Kafka refused the client certificate, or wants one: {error.str()}.",
            "Check ssl.certificate.location, ssl.key.location, the dates, and that the brokers trust it.",
        )
    if code == KafkaError._SSL and "certificate" in cause.lower():
        return SetupError(cause, _TLS)
    return Unavailable(cause, "Check that the brokers are up, kafka.bootstrap_servers and security.protocol.")
