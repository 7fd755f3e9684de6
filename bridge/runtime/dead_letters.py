"""Lists dead letters, and asks the bridge to mend them."""

from collections.abc import Iterator

from bridge.config import Config
from bridge.kafka import formats
from bridge.kafka.dead_letters import DeadLetter, decode_dead_letter
from bridge.kafka.follow import Follower
from bridge.runtime.admin import prepared_state
from bridge.tables.lookup import choose
from bridge.tables.schema import TableName
from bridge.tables.state import TableState


def tables_to_mend(states: dict[TableName, TableState], patterns: list[str]) -> list[TableState]:
    names = choose(patterns, states) if patterns else sorted(states)
    return [states[name] for name in names if states[name].unmended]


def dead_letters(config: Config, patterns: list[str], *, mended_too: bool) -> Iterator[DeadLetter]:
    _, states = prepared_state(config)
    names = set(choose(patterns, states) if patterns else states)
    follower = Follower(config, [formats.dead_letters_topic(config.name)], from_beginning=True)
    for message in filter(None, follower.records(until_end=True)):
        letter = decode_dead_letter(message.value() or b"")
        unmended = states[letter.table].unmended if letter.table in states else None
        if letter.table in names and (mended_too or (unmended and letter.commit_lsn >= unmended.since_lsn)):
            yield letter
