"""The console's page, in a real browser."""

import pytest
from selenium.webdriver.common.keys import Keys

from bridge.monitoring.server import serving
from bridge.monitoring.stats import Stats
from bridge.runtime.inquiries import ServerInquiries
from bridge.tables.lifecycle import Status
from bridge.tables.schema import TableName
from bridge.tables.state import SnapshotProgress, TableState
from tests.console.browser import firefox
from tests.monitoring.samples import state
from tests.support.waiting import wait_for

HOSTILE = "<script>document.title='x'</script><img src=x>"
NAMES = "#tables tbody td:first-child"


@pytest.fixture(scope="module")
def page():
    with firefox() as page:
        yield page


def test_a_running_bridge_is_shown_until_it_goes_away(page, make_bridge):
    bridge = make_bridge("pgoutput", errors={"record": "dead_letter"})
    bridge.sql(
        f'CREATE TABLE "{HOSTILE}" (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, body text)'
    )
    running = bridge.start()
    bridge.sql(
        f'ALTER TABLE "{HOSTILE}" ADD "<b>n</b>" numeric(10,2)',
        "INSERT INTO t VALUES (1, 'small'), (2, repeat('x', 2000000))",
    )
    bridge.wait_until_caught_up()
    page.open(running.probes)
    page.wait_for("#phase", "streaming")
    page.wait_for("#pipeline", "2 tables")
    page.wait_for("#problems", "public.t has 1 dead letter(s)")
    assert page.texts("#problems .remedy pre") == ["walbridge dead-letters", "walbridge mend"]
    page.one("#problems .remedy button").send_keys(Keys.ENTER)
    assert page.value("getSelection().toString()") == "walbridge dead-letters"
    page.wait_for("#doctor", "passed")
    page.wait_for("#lake", "No cut is known")
    wait_for(lambda: page.value("Object.values(Chart.instances)[2]?.data.datasets[0].data.length"), "a chart")

    page.wait_for(NAMES, HOSTILE)
    page.one("#search").send_keys("SCRIPT")
    assert len(page.texts(NAMES)) == 1
    page.one(f"{NAMES} button").send_keys(Keys.ENTER)
    page.wait_for("#schema-changes li", "+ <b>n</b> numeric(10,2)")
    assert page.texts("body script, main img, dialog b, dialog img") == []
    page.driver.switch_to.active_element.send_keys(Keys.ESCAPE)
    assert not page.one("dialog").is_displayed()
    fetched = page.value("performance.getEntriesByType('resource').map((one) => new URL(one.name).host)")
    assert set(fetched) == {running.probes}

    running.stop()
    page.wait_for("#phase", "disconnected")
    page.wait_for("#notice", "What you see is from")


def test_thousands_of_tables_are_searched_and_sorted_on_a_phone_in_the_dark(page, make_bridge):
    def table(number: int) -> TableState:
        if number == 1500:
            progress = SnapshotProgress(rows_done=5, rows_estimated=50)
            return state(f"t{number}", status=Status.SNAPSHOT, reason="new", progress=progress)
        return state(f"t{number}")

    stats = Stats(phase="streaming", tables={TableName("public", f"t{n}"): table(n) for n in range(2000)})
    config = make_bridge("pgoutput", monitor={"listen": "127.0.0.1:0"}).config
    with serving(config, stats, ServerInquiries(config)) as port:
        page.open(f"127.0.0.1:{port}")
        page.wait_for("#shown", "50 of 2,000")
        assert page.texts(NAMES)[:3] == ["public.t1500", "public.t0", "public.t1"]
        page.wait_for("#tables tbody tr", "5 of about 50 rows")
        page.one("[data-sort=table]").send_keys(Keys.ENTER, Keys.ENTER)
        assert page.texts(NAMES)[0] == "public.t1999"
        page.one("#search").send_keys("t123")
        assert len(page.texts(NAMES)) == 11
        page.one("#search").send_keys("x")
        assert page.texts("#shown") == ["No table matches."]

        page.one("#search").send_keys(Keys.BACKSPACE)
        page.driver.set_window_size(390, 800)
        wait_for(
            lambda: page.value("innerWidth <= 500 && document.documentElement.scrollWidth <= innerWidth"),
            "a page no wider than the window",
        )
        background = "getComputedStyle(document.body).backgroundColor"
        light = page.value(background)
        page.one("#theme").send_keys(Keys.ENTER)
        assert (page.value("document.documentElement.dataset.theme"), page.value(background) != light) == (
            "dark",
            True,
        )
