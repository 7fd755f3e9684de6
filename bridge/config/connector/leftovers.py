"""The connector's options that have no key here: which are refused, and why the others no longer matter."""

import re
from typing import NamedTuple

from bridge.config.connector.settings import Report, Settings


class _Refusal(NamedTuple):
    names: str
    # The values that change nothing.
    harmless: str
    why: str


_PLACEHOLDER = "__debezium_unavailable_value"
_REFUSALS = (
    _Refusal(
        r"column\.mask\.hash\..*", "", "`columns.hash` gives other hashes, by HMAC. A hook can give these."
    ),
    _Refusal(
        r"column\.(mask\.with|truncate\.to)\..*", "", "In a hook, `change.map_column(...)` edits a column."
    ),
    _Refusal("converters", "", "Custom converters are Java. A hook's `Record` holds values in any form."),
    _Refusal(r"money\.fraction\.digits", "2", "Money has two digits after the point."),
    _Refusal(
        r"(unavailable|toasted)\.value\.placeholder", _PLACEHOLDER, f"The placeholder is {_PLACEHOLDER}."
    ),
    _Refusal(r"skip\.messages\.without\.change", "false", "A hook can drop an update that changes nothing."),
    _Refusal(r"topic\.naming\.strategy", r".*\.SchemaTopicNamingStrategy", "Use an output's `topic`."),
    _Refusal(
        r"topic\.delimiter", r"\.", "Use an output's `topic`, `heartbeat_topic` and `transaction_topic`."
    ),
    _Refusal(r"source\.struct\.version", "v2", "`source` has the fields of Debezium 3.6."),
    _Refusal(r"sourceinfo\.struct\.maker", r".*\.PostgresSourceInfoStructMaker", "No Java class runs."),
    _Refusal(
        r"transaction\.metadata\.factory", r".*\.DefaultTransactionMetadataFactory", "No Java class runs."
    ),
    _Refusal(r"message\.prefix\.include\.list", r"\.\*", "Every logical message is published."),
    _Refusal(r"message\.prefix\.exclude\.list", r"walbridge[\\.*]*", "Every logical message is published."),
    _Refusal(r"header\.converter", r"(.*\.)?SimpleHeader(Converter)?", "Headers are plain text."),
)
_IN_SCHEMAS_ONLY = (
    _Refusal(
        r"(column|datatype)\.propagate\.source\.type", "", "Schemas do not hold the columns' own types."
    ),
    _Refusal(r"include\.schema\.comments", "false", "Schemas do not hold comments."),
)
_IN_SNAPSHOTS_ONLY = (
    _Refusal(r"snapshot\.select\.statement\.overrides", "", "A hook can filter a snapshot's rows."),
    _Refusal(r"snapshot\.query\.mode", "select_all", "No Java class runs."),
)
_TO_CHECK = (
    _Refusal(
        r"include\.unknown\.datatypes",
        "false",
        "Such columns are written as docs/reference/types.md says, not as bytes.",
    ),
    _Refusal(
        r"replica\.identity\.autoset\.values",
        "",
        "The bridge sets no replica identity. Set it on new tables.",
    ),
    _Refusal(r"database\.initial\.statements", "", "They are not run. Put settings on the role."),
    _Refusal(r"xmin\.fetch\.interval\.ms", "0", "`source.xmin` is always null."),
    _Refusal(r"transforms\.[^.]+\.tracing\..*", "", "No span is traced, and no header is added for one."),
    _Refusal(
        r"topic\.creation\.default\.(in|ex)clude", r"\.\*", "Every new topic gets the settings in [kafka]."
    ),
    _Refusal(r"signal\.data\.collection", "", "Signals are not read. A snapshot is asked for by a command."),
    _Refusal(r"slot\.drop\.on\.stop", "false", "The bridge keeps its slot when it stops."),
)
_NEEDLESS = {
    r"name|tasks?\..*|connector\..*|exactly\.once\..*|transaction\.boundary.*|offsets?\..*|config\..*|internal\..*"
    r"|topic\.creation\.enable|.*plugin\.version": "Kafka Connect is gone, and delivery is always exactly once.",
    r"errors\..*|event\.\w+\.failure\..*|.*retriable\..*|slot\.(max\.retries|retry\..*)": "[errors] decides, and "
    "lost connections are retried.",
    r"max\.(batch|queue)\..*|poll\..*|.*fetch\.(size|interval\.ms)|producer\..*|consumer\..*|admin\..*|queue\..*"
    r"|.*\.cache\.size|memory\..*|guardrail\..*|.*\.(timeout|delay)(\.ms)?": "The bridge paces itself.",
    r"(incremental\.)?snapshot\..*|legacy\.snapshot\..*|signal\..*|read\.only": "Snapshots lock no table and need no "
    "signals. See [snapshot].",
    r"slot\..*|.*lsn\..*|status\.update\..*|log\.position\..*|heartbeat\..*|publish\..*": "The bridge has a slot "
    "of its own, and keeps it moving.",
    r"(database|schema)\.history.*|include\.schema\.changes|database\.(server\.id|(in|ex)clude\.list|\w+list)"
    r"|database\.allowPublicKeyRetrieval": "They are for other databases than PostgreSQL.",
    r"notification\..*|.*metric.*|openlineage\..*|extended\.headers\..*|custom\.sanitize\..*": "See the bridge's "
    "own metrics and logs.",
    r"(database|driver)\..*": "They are for the JDBC driver. `postgres.dsn` takes libpq's settings.",
}
_HARMLESS = (
    r"predicates|schema\.refresh\.mode|post\.processors\..*\.reselect\..*"
    r"|(key|value|header)\.converter\.((json\.)?schemas\.enable|enhanced\.avro\.schema\.support|delegate\..*"
    r"|(apicurio|schema)\.registry\..*|(basic|bearer)\.auth\..*)"
    r"|transforms\.[^.]+\.(table\.field\.event\.type|replace\.null\.with\.default)"
)


def judge(settings: Settings, report: Report, *, has_schema: bool, has_snapshot: bool) -> None:
    """Gives every setting that was not read its place in the report."""
    refusals = _REFUSALS + _IN_SCHEMAS_ONLY * has_schema + _IN_SNAPSHOTS_ONLY * has_snapshot
    for name in settings.unread():
        if why := _objection(refusals, settings, name):
            report.refused[name] = why
        elif why := _objection(_TO_CHECK, settings, name):
            report.to_do[name] = why
        elif why := next((why for names, why in _NEEDLESS.items() if re.fullmatch(names, name, re.S)), None):
            report.needless[name] = why
        elif _is_harmless(settings, name):
            report.needless[name] = "They change no record of this connector."
        else:
            report.to_do[name] = (
                "The import does not know this setting. Check whether your connector acts on it."
            )


def _is_harmless(settings: Settings, name: str) -> bool:
    """For a setting that met no objection."""
    kind, _, rest = name.partition(".")
    if kind in ("transforms", "predicates"):
        # Connect passes over the settings of a transform that is not listed, and of a predicate that none names.
        used = settings.words("transforms")
        if kind == "predicates":
            used = [settings.text(f"transforms.{alias}.predicate") for alias in used]
        if not any(rest.startswith(f"{alias}.") for alias in used):
            return True
    judged = (one.names for one in _REFUSALS + _IN_SCHEMAS_ONLY + _IN_SNAPSHOTS_ONLY + _TO_CHECK)
    return any(re.fullmatch(names, name, re.S) for names in (_HARMLESS, *judged))


def _objection(refusals: tuple[_Refusal, ...], settings: Settings, name: str) -> str | None:
    for refusal in refusals:
        if re.fullmatch(refusal.names, name):
            value = settings.text(name)
            return refusal.why if value and not re.fullmatch(refusal.harmless, value, re.IGNORECASE) else None
    return None
