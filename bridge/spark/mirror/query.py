"""Runs a query in which the source's table names stand for the tables of one cut."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession

from bridge.config import Config
from bridge.errors import ConfigError
from bridge.spark.job_session import job_session
from bridge.spark.mirror.cuts import Cut, get_cut
from bridge.spark.session import explained, jvm
from bridge.tables.schema import TableName

_HISTORY = "__history"
_SETTINGS = {
    # An overflow is an error, and not a wrong number. Names go in double quotes, as in PostgreSQL.
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    "spark.sql.autoBroadcastJoinThreshold": "10MB",
}


@dataclass(frozen=True)
class Answer:
    rows: DataFrame
    cut: Cut
    # The source's tables that the query reads.
    tables: tuple[TableName, ...]

    def tables_with_overflow(self) -> list[TableName]:
        """Those in which a value shows as null, because its column cannot hold it or never had it."""
        lacking = "_overflow IS NOT NULL OR _missing IS NOT NULL"
        with explained():
            return [table for table in self.tables if not self.cut.table(table).where(lacking).isEmpty()]


@dataclass(frozen=True)
class _Reference:
    """A table's name in the query, and where it stands."""

    parts: tuple[str, ...]
    start: int
    end: int


def query_cut(spark: SparkSession, config: Config, sql: str, name: str | None = None) -> Answer:
    """Reads the cut of that name, or else the latest in which the tables that `sql` names are complete."""
    own = job_session(spark)
    for key, value in _SETTINGS.items():
        own.conf.set(key, value)
    sql = sql.strip().rstrip("; \t\r\n")
    with explained():
        try:
            # A name of three parts is Iceberg's own.
            references = {found for found in _references(own, sql) if len(found.parts) < 3}
            cut = get_cut(own, config, name=name, complete=False)
            meant = {found: _resolve(found.parts, cut) for found in references}
            tables = tuple(sorted({table for table, _ in meant.values()}))
            if tables:
                cut = get_cut(own, config, name=name, tables=tables)
            for found in sorted(references, key=lambda found: -found.start):
                sql = sql[: found.start] + _pinned(cut, *meant[found]) + sql[found.end :]
            return Answer(own.sql(sql), cut, tables)
        except (ParseException, AnalysisException) as error:
            # What follows is the plan, and a position in the text as it was rewritten.
            problem = str(error).strip().partition("\n")[0].partition(" SQLSTATE")[0].partition("; line")[0]
            raise ConfigError(f"The query is wrong: {problem}", "It is in Spark's SQL.") from None


def _references(spark: SparkSession, sql: str) -> Iterator[_Reference]:
    session = spark._jsparkSession
    java = jvm(spark).org.apache.spark.sql
    parser, active = session.sessionState().sqlParser(), java.SparkSession.getActiveSession()
    # The parser takes its settings from the thread's active session.
    java.SparkSession.setActiveSession(session)
    try:
        plan = parser.parsePlan(sql)
        if not _is_query(parser, sql, plan):
            raise ConfigError(
                "Only a query can be run here.", "The mirror job is the one writer of its tables."
            )
        # This takes out the names that WITH defines.
        nodes = [java.catalyst.analysis.CTESubstitution.apply(plan)]
    finally:
        if active.isDefined():
            java.SparkSession.setActiveSession(active.get())
    while nodes:
        node = nodes.pop()
        nodes += _items(node.children()) + _items(node.subqueries())
        if (kind := node.nodeName()) == "UnresolvedRelation":
            start, stop = node.origin().startIndex().get(), node.origin().stopIndex().get()
            yield _Reference(tuple(_items(node.multipartIdentifier())), start, stop + 1)
        elif kind == "RelationTimeTravel" and node.relation().multipartIdentifier().size() < 3:
            raise ConfigError("A table of a cut has one version.", "Choose another cut with --cut.")


def _is_query(parser: Any, sql: str, plan: Any) -> bool:
    try:
        return bool(parser.parseQuery(sql).nodeName() == plan.nodeName())
    except ParseException:
        return False


def _items(sequence: Any) -> list[Any]:
    return [sequence.apply(at) for at in range(sequence.size())]


def _resolve(parts: tuple[str, ...], cut: Cut) -> tuple[TableName, bool]:
    """The table, and whether its history is meant. An exact name comes before one in another case."""
    known = (*cut.tables, *cut.incomplete)
    *schema, name = parts
    for bare, history in dict.fromkeys(
        [(name, False), (name.removesuffix(_HISTORY), name.endswith(_HISTORY))]
    ):
        for place in [schema] if schema else [["public"], []]:
            wanted = (*place, bare)
            for fold in (str, str.lower):
                found = [x for x in known if [*map(fold, x[-len(wanted) :])] == [*map(fold, wanted)]]
                if len(found) == 1:
                    return found[0], history
                if found:
                    raise ConfigError(
                        f"{'.'.join(parts)} names several tables.", f"They are {_listed(found)}."
                    )
    raise ConfigError(
        f"There is no table {'.'.join(parts)} in cut {cut.id}.", f"It has {_listed(sorted(known))}."
    )


def _listed(tables: list[TableName]) -> str:
    return ", ".join(map(str, tables[:20])) + " and more" * (len(tables) > 20) or "none"


def _pinned(cut: Cut, table: TableName, history: bool) -> str:
    entry = cut.entry(table)
    if history and entry.history is None:
        raise ConfigError(f"The mirror keeps no history of {table}.", "Add it to mirror.history.")
    target = entry.history if history and entry.history else entry.target
    return f"{cut._lake.fresh_name(target)} VERSION AS OF {entry.snapshots()[target]} "
