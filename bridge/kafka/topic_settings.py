"""The settings that the bridge gives its topics, and what it does without when a cluster refuses one."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bridge.config import Config

# Manifests and schemas grow with the number of tables and columns.
STATE_RECORD_BYTES = 32 << 20
_WEEK_MS = str(7 * 24 * 3600 * 1000)
# The most that Confluent Cloud's larger clusters allow, and the most that its others and MSK Serverless do.
_MANAGED_RECORD_BYTES = (20 << 20, 8 << 20)


class Wish(NamedTuple):
    """A setting that the bridge can do without."""

    name: str
    # The best first. After the last comes the cluster's default.
    values: tuple[str, ...]
    # What settling for less costs.
    cost: str


class Refusal(NamedTuple):
    wish: Wish
    granted: str | None

    def __str__(self) -> str:
        instead = self.granted or "its default"
        return f"The cluster refuses {self.wish.name}={self.wish.values[0]}, so {instead} applies. {self.wish.cost}"


@dataclass(frozen=True)
class TopicSettings:
    # What the guarantees rest on, and what the user asked for. A refusal of these stops the bridge.
    required: dict[str, str]
    wishes: tuple[Wish, ...]

    def candidates(self) -> Iterator[dict[str, str]]:
        """Best first, and last the required ones alone. Services word their refusals as they like, so the
        way to learn what a cluster allows is to try."""
        for values in itertools.product(*((*wish.values, None) for wish in self.wishes)):
            chosen = zip(self.wishes, values, strict=True)
            yield {wish.name: value for wish, value in chosen if value is not None} | self.required

    def refusals(self, accepted: dict[str, str]) -> list[Refusal]:
        granted = ((wish, accepted.get(wish.name)) for wish in self.wishes)
        return [Refusal(wish, value) for wish, value in granted if value != wish.values[0]]


def table_settings(config: Config) -> TopicSettings:
    kafka = config.kafka
    size = _record_size(
        kafka.max_record_bytes, "A larger row cannot be published, whatever kafka.max_record_bytes is."
    )
    return TopicSettings(dict(kafka.topic_config), () if size.name in kafka.topic_config else (size,))


def dead_letter_settings(config: Config) -> TopicSettings:
    """Its records have no key, so it is not compacted even where the tables' topics are."""
    return TopicSettings({**config.kafka.topic_config, "cleanup.policy": "delete"}, ())


def own_settings(config: Config) -> TopicSettings:
    """Manifests stay whole for as long as the records that they point to; the last one stays for ever."""
    chosen = config.kafka.topic_config
    retention = chosen.get("retention.ms", _WEEK_MS)
    required = {"cleanup.policy": "compact"}
    if in_sync := chosen.get("min.insync.replicas"):
        required["min.insync.replicas"] = in_sync
    size = _record_size(STATE_RECORD_BYTES, "A larger manifest or table description stops the bridge.")
    lag = Wish(
        "min.compaction.lag.ms",
        (str(2**62) if retention == "-1" else retention,),
        "Compaction may remove manifests before they are read: a mirror that was behind must then be reloaded.",
    )
    election = Wish(
        "unclean.leader.election.enable",
        ("false",),
        "If the cluster holds unclean elections, one can lose committed checkpoints.",
    )
    return TopicSettings(required, (size, lag, election))


def _record_size(wanted: int, cost: str) -> Wish:
    sizes = (wanted, *(size for size in _MANAGED_RECORD_BYTES if size < wanted))
    return Wish("max.message.bytes", tuple(map(str, sizes)), cost)
