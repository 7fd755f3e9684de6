"""`walbridge sql`."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure
from bridge.errors import ConfigError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def sql(
    query: Annotated[
        str,
        typer.Argument(metavar="QUERY", help="In Spark's SQL, with the source's table names. - reads stdin."),
    ],
    config_file: ConfigFile = DEFAULT_CONFIG,
    cut: Annotated[
        str | None, typer.Option(metavar="NAME", help="A named cut. Default: the latest complete one.")
    ] = None,
    form: Annotated[Format, typer.Option("--format", "-f", help="json is one object a line.")] = Format.table,
) -> None:
    """Query the mirror, with all tables as of one source commit."""
    config = configure(config_file)
    text = sys.stdin.read() if query == "-" else query
    if not text.strip():
        raise ConfigError("The query is empty.", "Give one, in quotes.")

    from bridge.spark import start_session
    from bridge.spark.lake_check import check_lake
    from bridge.spark.mirror.query import query_cut
    from bridge.spark.printing import FORMATS
    from bridge.spark.session import explained

    # The session ends with the process.
    spark = start_session(config)
    check_lake(spark, config)
    answer = query_cut(spark, config, text, cut)
    with explained():
        for line in FORMATS[form](answer.rows):
            print(line)
    print(f"Cut {answer.cut.id}, with the changes up to {answer.cut.commit_time}.", file=sys.stderr)
    for table in answer.tables_with_overflow():
        print(f"warning: {table} has values that show as NULL: see _overflow and _missing.", file=sys.stderr)
