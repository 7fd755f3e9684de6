"""Records why the bridge stopped, in a commit record that repeats the last checkpoint."""

import time
from contextlib import closing
from dataclasses import replace

from bridge.config import Config
from bridge.errors import BridgeError, DataError
from bridge.kafka import formats
from bridge.kafka.checkpoint import Stop, decode_checkpoint, encode_commit
from bridge.kafka.clients import Clients, impatient
from bridge.kafka.publisher import Publisher
from bridge.kafka.state import StateReader
from bridge.kafka.topics import KafkaTopics

_LONGEST_TEXT = 4_000


def record_stop(config: Config, error: BridgeError) -> None:
    """Takes the key and the schema's id from the last record, since the registry may be the trouble."""
    clients = Clients(impatient(config))
    reader = StateReader(clients, KafkaTopics(clients))
    with closing(Publisher(clients)) as publisher:
        publisher.fence()
        last = reader.last_record(fenced=True)
        if last is None:
            return
        key, value = last
        checkpoint, now = decode_checkpoint(value), int(time.time() * 1e6)
        stop = Stop(
            now, error.cause[:_LONGEST_TEXT], error.remedy[:_LONGEST_TEXT], isinstance(error, DataError)
        )
        checkpoint = replace(checkpoint, sequence=checkpoint.sequence + 1, written_at=now, last_stop=stop)
        incomplete = formats.decode_fixed("commit", value)["incomplete"]
        record = encode_commit(formats.schema_id_of(value), checkpoint, [], [], incomplete)
        publisher.send_state(formats.commits_topic(config.name), key, record)
        publisher.commit()
