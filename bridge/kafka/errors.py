"""Decides, in one place, which Kafka errors pass by themselves and what to do about the others."""

from confluent_kafka import KafkaError

from bridge.errors import BridgeError, DataError, SetupError, Unavailable

_ACLS = "Grant the ACLs that docs/security.md lists."
_TLS = "Check ssl.ca.location, the client's certificate, and the names and dates in the broker's."
_LOGIN = "Check sasl.mechanism, sasl.username and kafka.sasl_password."

_REMEDIES = {
    KafkaError._AUTHENTICATION: _LOGIN,
    KafkaError.SASL_AUTHENTICATION_FAILED: _LOGIN,
    KafkaError.UNSUPPORTED_SASL_MECHANISM: _LOGIN,
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _ACLS,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _ACLS,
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
    if code in _REMEDIES:
        return SetupError(cause, _REMEDIES[code])
    if code == KafkaError._SSL and "certificate" in cause.lower():
        return SetupError(cause, _TLS)
    return Unavailable(cause, "Check that the brokers are up, kafka.bootstrap_servers and security.protocol.")
