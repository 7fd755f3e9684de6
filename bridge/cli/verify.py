"""`walbridge verify`."""

import json
from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, JsonFlag, configure
from bridge.lsn import format_lsn

Ranges = Annotated[
    int | None,
    typer.Option(min=1, max=1024, metavar="N", help="Read each table in N ranges. Default: by its size."),
]


def verify(
    tables: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]...", help="Names or patterns. Default: all.")
    ] = None,
    config_file: ConfigFile = DEFAULT_CONFIG,
    limit: Annotated[
        int, typer.Option(min=1, max=100_000, metavar="N", help="Keys to list for a table.")
    ] = 20,
    wait: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for a bridge that lags.")
    ] = 300,
    ranges: Ranges = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare the mirror with the source, while the application writes. Exits 1 unless they are equal."""
    config = configure(config_file)

    from bridge.postgres.consistent_snapshot import open_consistent_snapshot
    from bridge.runtime.readers import check_reader
    from bridge.spark import start_session
    from bridge.spark.verify.job import verify_mirror

    check_reader(config, running=True)
    spark = start_session(config)
    try:
        source = partial(open_consistent_snapshot, config, ranges)
        outcomes = verify_mirror(spark, config, source, tables or (), limit=limit, wait_seconds=wait)
    finally:
        spark.stop()
    equal = sum(outcome.verdict == "equal" for outcome in outcomes)
    if as_json:
        described = [
            asdict(one) | {"table": str(one.table), "lsn": format_lsn(one.lsn), "verdict": one.verdict}
            for one in outcomes
        ]
        print(json.dumps({"equal": equal == len(outcomes), "tables": described}))
    else:
        for outcome in outcomes:
            print("\n".join(outcome.lines()))
        print(f"Equal to the source: {equal} of {len(outcomes)} table(s).")
    if equal < len(outcomes):
        raise typer.Exit(1)
