"""Spark's side: typed changes from the topics, and the Iceberg mirror with its cuts."""

from importlib.util import find_spec

from bridge.errors import SetupError

if find_spec("pyspark") is None:
    raise SetupError("PySpark is not installed. Install it with: pip install 'walbridge[spark]'")

from bridge.spark.changes import read_changes
from bridge.spark.mirror.cuts import Cut, get_cut, keep_cut, release_cut
from bridge.spark.mirror.job import run_mirror
from bridge.spark.session import start_session
from bridge.spark.streams.transactions import TransactionBatch, stream_transactions

__all__ = [
    "Cut",
    "TransactionBatch",
    "get_cut",
    "keep_cut",
    "read_changes",
    "release_cut",
    "run_mirror",
    "start_session",
    "stream_transactions",
]
