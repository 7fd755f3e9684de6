import runpy
import subprocess
import sys
from collections.abc import Iterator

import pytest

from bridge.local.stack import Addresses
from tests.spark.support import new_bridge
from tests.support.bridge import ROOT, Bridge


@pytest.fixture(scope="module")
def shop(stack: Addresses, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Bridge]:
    with new_bridge(stack, tmp_path_factory.mktemp("examples")) as bridge:
        bridge.sql(
            "CREATE TABLE orders (id int PRIMARY KEY, product text, amount numeric(6, 2))",
            "INSERT INTO orders VALUES (1, 'mug', 12.5)",
        )
        bridge.catch_up()
        bridge.sql(
            "INSERT INTO orders VALUES (2, 'mug', 12.5), (3, 'tea', 3)",
            "UPDATE orders SET amount = 'NaN' WHERE id = 3",
            "DELETE FROM orders WHERE id = 1",
        )
        bridge.catch_up()
        assert len(bridge.changes("orders")) == 5
        yield bridge


def test_the_consumer(shop: Bridge) -> None:
    example = [sys.executable, ROOT / "examples/consumer.py", shop.kafka, shop.registry, shop.topic("orders")]
    printed = subprocess.run([*example, "--once"], capture_output=True, text=True, timeout=120)
    assert printed.returncode == 0, printed.stderr
    lines = [line.split(" ", 2) for line in printed.stdout.splitlines()]
    assert [change for _, _, change in sorted(lines, key=lambda line: (int(line[0]), int(line[1])))] == [
        "snapshot {'id': 1, 'product': 'mug', 'amount': Decimal('12.50')}",
        "insert {'id': 2, 'product': 'mug', 'amount': Decimal('12.50')}",
        "insert {'id': 3, 'product': 'tea', 'amount': Decimal('3.00')}",
        "update {'id': 3, 'product': 'tea', 'amount': 'NaN'}",
        "delete {'id': 1, 'product': None, 'amount': None}",
    ]


@pytest.mark.usefixtures("spark")
def test_the_streaming_totals(shop: Bridge, monkeypatch: pytest.MonkeyPatch, capsys) -> None:
    """In this process, where the example finds the session that is running."""
    monkeypatch.setattr(sys, "argv", ["", str(shop.config_file), "--once"])
    runpy.run_path(str(ROOT / "examples/streaming_totals.py"), run_name="__main__")
    table = [line.replace(" ", "") for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert table == ["|product|orders|amount|", "|mug|2|25.00|", "|tea|1|3.00|"]
