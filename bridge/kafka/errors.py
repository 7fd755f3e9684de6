"""Decides, in one place, which Kafka errors pass by themselves and what to do about the others."""

import re

from confluent_kafka import KafkaError

from bridge import tls
from bridge.errors import BridgeError, DataError, LoginRefused, SetupError, Unavailable

_ACL = "An ACL is missing: allow {}. docs/guides/security.md lists them all."
_TLS = "Check the broker's certificate, ssl.ca.location, and the host names by which the brokers are known."
_LOGIN = (
    "Check security.protocol, sasl.mechanism, sasl.username and kafka.sasl_password; "
    "with kafka.aws_iam, the IAM policy and the region."
)
_VALIDATION = (
    "Check the topic's cleanup.policy, since a compacted topic takes no record without a key, "
    "and any validation that the broker does."
)
_TOO_OLD = "The brokers must have transactions, and topics the message format 2. Check the service's tier."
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
    KafkaError.POLICY_VIOLATION: (
        "Fit kafka.topic_config, kafka.partitions and kafka.replication_factor to the cluster's policy, "
        "or create the topic beforehand."
    ),
    KafkaError.TOPIC_EXCEPTION: "Choose another `name`, or remove the topic that it collides with.",
    KafkaError.INVALID_RECORD: _VALIDATION,
    KafkaError._INVALID_DIFFERENT_RECORD: _VALIDATION,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE: "Choose another compression.type in kafka.properties, or `none`.",
    KafkaError.INVALID_TIMESTAMP: (
        "Correct this machine's clock, or the time that `outbox.timestamp_column` or a hook gives the record. "
        "Or widen the topic's message.timestamp.before.max.ms and "
        "message.timestamp.after.max.ms."
    ),
    KafkaError.UNSUPPORTED_VERSION: _TOO_OLD,
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT: _TOO_OLD,
    KafkaError._UNSUPPORTED_FEATURE: _TOO_OLD,
}

# The brokers' answers that a new start can get past. Any other answer will be the same next time.
_PASSING = {
    # Leaders and coordinators move, and replicas come back.
    KafkaError.BROKER_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.ELIGIBLE_LEADERS_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.KAFKA_STORAGE_ERROR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.LISTENER_NOT_FOUND,
    KafkaError.NOT_CONTROLLER,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.PREFERRED_LEADER_NOT_AVAILABLE,
    KafkaError.REASSIGNMENT_IN_PROGRESS,
    KafkaError.REBOOTSTRAP_REQUIRED,
    KafkaError.REPLICA_NOT_AVAILABLE,
    KafkaError.STALE_BROKER_EPOCH,
    KafkaError.STALE_CTRL_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    # Load, or a fault on the way.
    KafkaError.ILLEGAL_SASL_STATE,
    KafkaError.INVALID_MSG,
    KafkaError.NETWORK_EXCEPTION,
    KafkaError.OPERATION_NOT_ATTEMPTED,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.THROTTLING_QUOTA_EXCEEDED,
    # A new start looks at the topics again, and names one that was deleted.
    KafkaError.FETCH_SESSION_ID_NOT_FOUND,
    KafkaError.INCONSISTENT_TOPIC_ID,
    KafkaError.INVALID_FETCH_SESSION_EPOCH,
    KafkaError.OFFSET_OUT_OF_RANGE,
    KafkaError.UNKNOWN_TOPIC_ID,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    # A new producer has a new epoch. Who leads is settled in PostgreSQL, and the broker also fences a
    # transaction that timed out.
    KafkaError.CONCURRENT_TRANSACTIONS,
    KafkaError.DUPLICATE_SEQUENCE_NUMBER,
    KafkaError.INVALID_PRODUCER_EPOCH,
    KafkaError.INVALID_PRODUCER_ID_MAPPING,
    KafkaError.INVALID_TXN_STATE,
    KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER,
    KafkaError.PRODUCER_FENCED,
    KafkaError.TRANSACTION_ABORTABLE,
    KafkaError.TRANSACTION_COORDINATOR_FENCED,
    KafkaError.UNKNOWN_PRODUCER_ID,
}


def explain(error: KafkaError, doing: str) -> BridgeError:
    """A broker's answer stops the bridge unless it is known to pass. The client's own errors, whose codes are
    negative, are about connections and are tried again unless listed. So is a broker's unexpected failure."""
    cause = f"Kafka, while {doing}: {error.str().rstrip('.')}."
    code = error.code()
    named = f"{cause[:-1]} ({error.name()})."
    if code in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE):
        return DataError(named, "Raise the topic's max.message.bytes. Nothing was lost.")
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
        return SetupError(named if code > 0 else cause, _REMEDIES[code])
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
    if code > 0 and code not in _PASSING:
        return SetupError(
            named, "Trying again would get the same answer. See the broker's log. Nothing was lost."
        )
    return Unavailable(cause, "Check that the brokers are up, kafka.bootstrap_servers and security.protocol.")
