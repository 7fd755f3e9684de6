"""What a running mirror tells Prometheus, `status` and the console."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from bridge.kafka.reports import read_reports
from bridge.local.stack import free_port
from bridge.runtime.inquiries import ServerInquiries
from bridge.spark import get_cut, keep_cut, run_mirror
from tests.monitoring.samples import scrape
from tests.spark.support import new_bridge
from tests.spark.verifying import command, verified
from tests.support.waiting import wait_for


def test_metrics_and_reports_follow_the_cuts(spark, stack, tmp_path):
    address, stop = f"127.0.0.1:{free_port()}", threading.Event()
    with new_bridge(stack, tmp_path, mirror={"interval_seconds": 0.2, "listen": address}) as bridge:
        bridge.sql("CREATE TABLE t (id text PRIMARY KEY); INSERT INTO t VALUES ('a')")
        bridge.catch_up()
        assert bridge.status()["lake"] == {"mirror": None, "verify": None, "unreadable": None}
        run_mirror(spark, bridge.config, until_caught_up=True)
        first = get_cut(spark, bridge.config)
        keep_cut(first, "first")
        assert "level with Kafka; the mirror is stopped" in bridge.cli("status").stdout

        bridge.sql("INSERT INTO t VALUES ('b'), ('c')")
        bridge.catch_up()
        assert bridge.status()["lake"]["mirror"]["lag_seconds"] > 0

        def has_reported_a_new_cut():
            report = read_reports(bridge.config).mirror
            return job.done() or (report.phase == "mirroring" and report.last_complete.cut > first.id)

        with (
            ThreadPoolExecutor(1) as pool,
            httpx.Client(base_url=f"http://{address}", trust_env=False) as http,
        ):
            job = pool.submit(run_mirror, spark, bridge.config, stop=stop)
            try:
                wait_for(has_reported_a_new_cut, "a report", 300)
                metrics, ready = scrape(http), http.get("/readyz")
                mirror = ServerInquiries(bridge.config).lake()["mirror"]
            finally:
                stop.set()
                job.result()
        assert (ready.status_code, ready.text) == (200, "mirroring\n")
        assert metrics["walbridge_mirror_records_total"] == {(): 2}
        assert metrics["walbridge_mirror_batch_seconds_count"] == {(): 1}
        assert metrics["walbridge_mirror_cut"] == {(): mirror["cut"]}
        assert "walbridge_mirror_complete_cut_age_seconds" in metrics
        assert (mirror["running"], mirror["lag_seconds"]) == (True, 0)
        assert {cut["cut"]: cut["names"] for cut in mirror["cuts"] if cut["names"]} == {first.id: ["first"]}

        assert verified(spark, bridge)["t"].verdict == "equal"
        assert "1 of 1 table(s) equal" in bridge.cli("status").stdout

        command(bridge, "mirror", "--reload", "t")
        run_mirror(spark, bridge.config, until_caught_up=True)
        lake = ServerInquiries(bridge.config).lake()
        assert lake["mirror"]["set_aside"] == ["public.t"]
        assert lake["mirror"]["complete_cut_age_seconds"] > lake["mirror"]["lag_seconds"]
        assert [problem["title"] for problem in lake["problems"]] == ["The mirror skips 1 table(s)"]
