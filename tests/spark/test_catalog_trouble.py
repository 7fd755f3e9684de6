"""A catalog that answers late, one that compacts by itself, and a host whose clock is behind."""

import http.server
import json
import threading

import httpx
import pytest

from bridge.errors import SetupError
from bridge.spark import get_cut, run_mirror
from bridge.spark.mirror import job, ledger
from bridge.spark.mirror.direct import writer
from tests.spark.lakes import rest_catalog
from tests.spark.support import mirrored, new_bridge, source_rows


class LateCatalog(http.server.ThreadingHTTPServer):
    """Stands before a REST catalog. While `is_late`, it leaves the first commit of each kind in doubt.

    That commit lands just before the next one, so after the mirror has looked whether it did.
    """

    def __init__(self, client: httpx.Client) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.client = client
        self.is_late = False
        self.kinds: set[tuple] = set()
        self.held: httpx.Request | None = None

    def answer(self, request: httpx.Request) -> httpx.Response:
        updates = json.loads(request.content).get("updates") if request.method == "POST" else None
        if updates and self.held:
            held, self.held = self.held, None
            self.client.send(held)
        if updates and self.is_late:
            # A draft's branch has a random name.
            kind = request.url.path, *((x["action"], x.get("ref-name", "")[:13]) for x in updates)
            if (kind := tuple(dict.fromkeys(kind))) not in self.kinds:
                self.kinds.add(kind)
                self.held = request
                return httpx.Response(500, json={"error": {"code": 500, "type": "x", "message": "timed out"}})
        return self.client.send(request)


class _Forwarder(http.server.BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = self.server.client.base_url.copy_with(raw_path=self.path.encode())
        # With the Host that was signed.
        request = httpx.Request(self.command, url, headers=self.headers.items(), content=body)
        response = self.server.answer(request)
        self.send_response(response.status_code)
        self.send_header("Content-Length", str(len(response.content)))
        self.end_headers()
        self.wfile.write(response.content)

    do_GET = do_HEAD = do_POST = forward

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def catalog(lakehouse):
    client = httpx.Client(base_url=lakehouse.catalog_uri, trust_env=False, timeout=60)
    with client, LateCatalog(client) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def bridge(spark, stack, lakehouse, catalog, tmp_path_factory):
    with new_bridge(stack, tmp_path_factory.mktemp("trouble"), postgres={"plugin": "pgoutput"}) as made:
        properties = rest_catalog(made, lakehouse) | {"uri": f"http://127.0.0.1:{catalog.server_port}"}
        made.configure(mirror={"catalog_properties": properties, "interval_seconds": 0.1})
        mirror(spark, made, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
        yield made


def mirror(spark, bridge, statement):
    bridge.sql(statement)
    bridge.catch_up()
    run_mirror(spark, bridge.config, until_caught_up=True)


def at_its_moment(spark, bridge):
    """The table as SQL reads it at the last cut."""
    cut = get_cut(spark, bridge.config)
    moment = f"timestamp_millis({cut._state.as_of})"
    return mirrored(spark.sql(f"SELECT * FROM {cut.iceberg_name('t')} TIMESTAMP AS OF {moment}"))


@pytest.mark.parametrize("most_records", [100, -1], ids=["direct", "sql"])
def test_commits_that_land_late_add_no_row_twice(spark, bridge, catalog, monkeypatch, most_records):
    monkeypatch.setattr(writer, "_MOST_RECORDS", most_records)
    catalog.kinds.clear()
    bridge.sql("INSERT INTO t SELECT max(id) + 10 FROM t")
    bridge.catch_up()
    causes, begin = [], ledger.Ledger.begin

    def begin_in_trouble(*arguments):
        catalog.is_late = True
        begin(*arguments)

    monkeypatch.setattr(ledger.Ledger, "begin", begin_in_trouble)
    monkeypatch.setattr(job, "wait_exponential", lambda **_: lambda _: 0)
    monkeypatch.setattr(job, "_log_retry", lambda attempt: causes.append(attempt.outcome.exception().cause))
    stop, publish = threading.Event(), ledger.Ledger.publish

    def publish_and_stop(*arguments):
        publish(*arguments)
        stop.set()

    monkeypatch.setattr(ledger.Ledger, "publish", publish_and_stop)
    try:
        run_mirror(spark, bridge.config, stop=stop)
    finally:
        catalog.is_late = False

    assert len(causes) == len(catalog.kinds) >= 3
    assert all("Iceberg catalog" in cause and "Kafka" not in cause for cause in causes), causes
    cut = get_cut(spark, bridge.config)
    assert mirrored(spark.table(cut.iceberg_name("t"))) == source_rows(bridge, "t")
    assert at_its_moment(spark, bridge) == mirrored(cut.table("t")) == source_rows(bridge, "t")
    numbers = [row.cut for row in cut._lake.read(cut._lake.cuts).collect()]
    assert len(numbers) == len(set(numbers))


def test_it_goes_on_after_the_catalog_has_compacted_and_expired(spark, bridge):
    cut = get_cut(spark, bridge.config)
    actions = spark._jvm.org.apache.iceberg.spark.actions.SparkActions.get(cut._lake.spark._jsparkSession)
    for name in (cut.entry("t").target, cut._lake.cuts):
        table = cut._lake.load(name)
        actions.rewriteDataFiles(table).option("rewrite-all", "true").execute()
        table.expireSnapshots().expireOlderThan(2**62).commit()
        assert [snapshot.operation() for snapshot in cut._lake.load(name).snapshots()] == ["replace"]

    mirror(spark, bridge, "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (4)")
    assert mirrored(get_cut(spark, bridge.config).table("t")) == source_rows(bridge, "t")


def test_a_host_whose_clock_is_behind_takes_over_a_batch(spark, bridge, monkeypatch):
    def crash(*_):
        raise InterruptedError

    before = ledger._now()
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(ledger.Ledger, "publish", crash)
        mirror(spark, bridge, "INSERT INTO t VALUES (5)")

    monkeypatch.setattr(ledger, "_now", lambda: before - 3_600_000)
    with pytest.raises(SetupError, match=r"clock is 3,\d+ seconds behind"):
        run_mirror(spark, bridge.config, until_caught_up=True)

    monkeypatch.setattr(ledger, "_now", lambda: before)
    run_mirror(spark, bridge.config, until_caught_up=True)
    assert at_its_moment(spark, bridge) == source_rows(bridge, "t")
