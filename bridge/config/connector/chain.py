"""Applies a connector's transforms in their order. One that concerns only some tables gives those an output."""

import copy
import re
from dataclasses import replace

from bridge.config.connector import expressions, transforms
from bridge.config.connector.drafts import Draft, routed
from bridge.config.connector.expressions import Name
from bridge.config.connector.settings import NoCounterpart, Settings, class_name
from bridge.config.connector.transforms import LOGICAL_ROUTERS, TRANSFORMS, Step, Transform

_PACKAGES = ("org.apache.kafka.connect.transforms.", "io.debezium.")
_DECODER = "DecodeLogicalDecodingMessageContent"


class Chain:
    def __init__(self, base: Step, prefix: str, first: Draft, side_topics: dict[str, str]) -> None:
        self._base, self._prefix, self._report = base, prefix, base.report
        self.drafts = [first]
        # The topics of heartbeats and transactions by their keys. Routers and filters reach these too.
        self.side_topics = side_topics
        self.dropped_tables: list[Name] = []
        # The settings of each refused transform, for whoever writes the hook.
        self.refused: dict[str, Settings] = {}
        self._decoder: Step | None = None
        self._keyed_by_value = ""

    def apply(self) -> None:
        connector = self._base.connector
        for alias in connector.words("transforms"):
            step = replace(self._base, own=connector.under(f"transforms.{alias}"))
            before = copy.deepcopy((self.drafts, self.side_topics))
            try:
                self._apply(alias, step)
            except NoCounterpart as why:
                self.drafts, self.side_topics = before
                self._refuse(step, str(why))
        if self._decoder:
            self._refuse(self._decoder, "it has a counterpart only before an outbox's EventRouter")
        if self._keyed_by_value and self._base.key.has_schema:
            step = replace(self._base, own=connector.under(f"transforms.{self._keyed_by_value}"))
            self._refuse(
                step, "a key with a schema keeps Debezium's name for it, unless ExtractField$Key follows"
            )

    def _refuse(self, step: Step, why: str) -> None:
        name, kind = step.own.prefix.rstrip("."), step.own.text("type")
        short = kind.rpartition(".")[2]
        advice = next((text for start, text in transforms.HOOK_ADVICE.items() if short.startswith(start)), "")
        self._report.refused[name] = f"{kind}: {why}." + f" In a hook, {advice}." * bool(advice)
        self.refused[name] = step.own
        step.own.raw(*step.own.names())

    def _apply(self, alias: str, step: Step) -> None:
        given = step.own.required("type")
        kind = class_name(given, *_PACKAGES)
        is_filter = kind == "Filter" and not given.startswith("io.debezium.")
        if kind not in (*TRANSFORMS, _DECODER) and not is_filter:
            raise NoCounterpart("it runs a script" if step.own.given("language") else "it has no counterpart")
        condition, expression, is_negated = self._condition(step)
        if kind == _DECODER:
            self._decoder = step
            return
        if condition == "RecordIsTombstone" and is_filter and not is_negated:
            self._change(alias, step, transforms.drop_tombstones, [])
            return
        spares_tombstones = condition == "RecordIsTombstone" and is_negated
        is_harmless = spares_tombstones and kind in transforms.INDIFFERENT_TO_TOMBSTONES
        if condition not in ("", "TopicNameMatches") and not is_harmless:
            raise NoCounterpart(f"it has no counterpart under the predicate {condition}")
        conditions = [(expression, is_negated)] if expression else []
        if kind in LOGICAL_ROUTERS:
            conditions.append((step.own.required("topic.regex"), False))
        self._change_side_topics(kind, step, conditions)
        self._change(alias, step, None if is_filter else TRANSFORMS[kind], conditions)
        if kind in ("ValueToKey", "ExtractField$Key"):
            self._keyed_by_value = alias if kind == "ValueToKey" else ""
        if kind == "EventRouter" and self._decoder:
            self._take_messages(self._decoder)

    def _condition(self, step: Step) -> tuple[str, str, bool]:
        """The predicate's class, its expression for topics if any, and whether it is negated."""
        alias, is_negated = step.own.text("predicate"), step.own.flag("negate")
        if not alias:
            return "", "", False
        predicate = step.connector.under(f"predicates.{alias}")
        kind = class_name(predicate.required("type"), *_PACKAGES)
        return kind, predicate.required("pattern") if kind == "TopicNameMatches" else "", is_negated

    def _change(
        self, alias: str, step: Step, transform: Transform | None, conditions: list[tuple[str, bool]]
    ) -> None:
        """With no transform, the tables that meet the conditions are left out."""
        drafts, dropped = [], []
        for draft in self.drafts:
            for expression, is_negated in conditions:
                matched, others = draft.parted(self._prefix, expression)
                draft, spared = (others, matched) if is_negated else (matched, others)
                if spared.tables:
                    drafts.append(spared)
                    draft.name = alias
            if transform is None:
                dropped += [] if draft.excluded else draft.tables
            elif draft.tables:
                transform(step, draft)
                drafts.append(draft)
        if not drafts:
            raise NoCounterpart("it leaves out every table")
        self.drafts = drafts
        self.dropped_tables += dropped

    def _change_side_topics(self, kind: str, step: Step, conditions: list[tuple[str, bool]]) -> None:
        for key, topic in list(self.side_topics.items()):
            if any(
                bool(expressions.compiled(text).fullmatch(topic)) == negated for text, negated in conditions
            ):
                continue
            if kind == "Filter":
                del self.side_topics[key]
            elif kind == "RegexRouter":
                self.side_topics[key] = routed(topic, [step.route("regex", "replacement")])
            elif kind in LOGICAL_ROUTERS:
                raise NoCounterpart(f"it would also route and rekey {topic}")

    def _take_messages(self, decoder: Step) -> None:
        listed = expressions.split_list(decoder.connector.text("message.prefix.include.list")) or [".*"]
        prefixes = [re.sub(r"\\(.)|\.\*", lambda found: found[1] or "*", entry) for entry in listed]
        outbox = next((draft.outbox for draft in self.drafts if draft.shape == "outbox"), None)
        if outbox is None or any(re.search(r"[\[({|+?^$]", prefix) for prefix in prefixes):
            raise NoCounterpart(
                "messages need an outbox that takes a table, and prefixes that `*` can express"
            )
        if prefixes != ["*"]:
            self._report.assumed["message.prefix.include.list"] = (
                f"Other messages go to {self._prefix}.message."
            )
        outbox |= {
            "message_prefixes": prefixes,
            "keep_message_nulls": decoder.own.flag("fields.null.include"),
        }
        self._decoder = None
