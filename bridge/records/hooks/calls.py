"""Calls an output's hook, and makes drafts of what it returns. A failure names the row and the hook's line."""

from collections.abc import Callable, Container
from datetime import UTC, datetime, timedelta

from bridge.config.outputs import OutputConfig
from bridge.config.transform import describe_failure, load_hook
from bridge.errors import DataError
from bridge.hooks import Change, Record
from bridge.hooks.results import BadResult, call
from bridge.records.hooks.contents import HookContents
from bridge.records.routes import TOMBSTONE
from bridge.records.serializers import Register
from bridge.records.shapes.drafts import Content, Draft
from bridge.records.transactions import Stamp

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_REMEDY = "Nothing past it was confirmed. Correct the hook, and start the bridge again."


def commit_time(stamp: Stamp) -> datetime:
    return _EPOCH + timedelta(microseconds=stamp.commit_time)


class HookCaller:
    """`own_topic` is None where every record must name its topic."""

    def __init__(self, output: OutputConfig, register: Register, own_topic: str | None) -> None:
        self._name = str(output.transform)
        self._hook = load_hook(self._name, output.transform_folder)
        self._own_topic = own_topic
        self._keys = HookContents(output.keys_as, "key", register)
        self._values = HookContents(output.encoding, "value", register)

    def drafts(
        self,
        change: Change,
        stamp: Stamp,
        *,
        shaped: Callable[[Change, Stamp], list[Draft]],
        row_key: Callable[[], Content],
        describe: Callable[[], str],
        columns: Container[str] = (),
    ) -> list[Draft]:
        """`shaped` gives the output's own drafts for a returned change. `columns` are those of the table."""
        drafts: list[Draft] = []
        try:
            for result in self._results(change, describe, columns):
                if isinstance(result, Change):
                    made = shaped(result, stamp)
                else:
                    made = [Draft(change.op, row_key() if result.key is None else None, None)]
                for draft in made:
                    drafts.append(self._addressed(draft, result))
                    stamp = stamp if draft.operation == TOMBSTONE else stamp.following()
        except (BadResult, UnicodeEncodeError) as error:
            fault = error if isinstance(error, BadResult) else "returned a str that is not valid Unicode"
            raise DataError(f"The hook {self._name} failed on {describe()}: it {fault}.", _REMEDY) from None
        return drafts

    def _results(
        self, change: Change, describe: Callable[[], str], columns: Container[str]
    ) -> list[Change | Record]:
        try:
            return call(self._hook, change)
        except (BadResult, KeyboardInterrupt):
            raise
        except BaseException as error:
            cause, remedy = (
                f"The hook {self._name} failed on {describe()}: {describe_failure(error)}.",
                _REMEDY,
            )
            name = error.args[0] if isinstance(error, KeyError) and error.args else None
            if change.before and isinstance(name, str) and name in columns and name not in change.before:
                remedy += " Without REPLICA IDENTITY FULL, an old row has only its key."
            raise DataError(cause, remedy) from None

    def _addressed(self, draft: Draft, result: Change | Record) -> Draft:
        if result.topic == "":
            raise BadResult("gave an empty topic")
        named = result.topic or draft.topic
        topic = named or self._own_topic
        if topic is None:
            raise BadResult("returned a Record with no topic, and an outbox has none of its own")
        headers = tuple(
            (name, value.encode() if isinstance(value, str) else value)
            for name, value in result.headers.items()
        )
        return Draft(
            draft.operation,
            draft.key if result.key is None else self._keys.write(result.key, topic),
            self._values.write(result.value, topic) if isinstance(result, Record) else draft.value,
            draft.headers + headers,
            named,
            draft.partition if result.partition is None else result.partition,
            draft.timestamp_ms if result.timestamp_ms is None else result.timestamp_ms,
        )
