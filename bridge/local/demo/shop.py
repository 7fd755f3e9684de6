"""The demo's application: a shop in which money only ever moves, so its total never changes."""

import random
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from decimal import Decimal
from typing import Any

from bridge.config import Config
from bridge.postgres.connection import connect
from bridge.postgres.errors import explained

CUSTOMERS = 1000
SCHEMA_CHANGE = "ALTER TABLE accounts ADD COLUMN points integer"

_PRICES = {"coffee": "3.40", "grinder": "89.00", "kettle": "34.95", "mug": "12.50"}
_TILLS = 4
_PAUSE_SECONDS = 0.005

_TABLES = f"""
CREATE TABLE accounts (id integer PRIMARY KEY, balance numeric(12, 2) NOT NULL);
CREATE TABLE tills (id integer PRIMARY KEY, balance numeric(12, 2) NOT NULL);
CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account integer NOT NULL REFERENCES accounts,
    product text NOT NULL,
    amount numeric(12, 2) NOT NULL,
    placed_at timestamptz NOT NULL DEFAULT now()
);
INSERT INTO accounts SELECT n, 1000 FROM generate_series(1, {CUSTOMERS}) n;
INSERT INTO tills SELECT n, 0 FROM generate_series(1, {_TILLS}) n;
"""
# The statements of one string are one transaction.
_ORDER = """
UPDATE accounts SET balance = balance - %(amount)s {points} WHERE id = %(payer)s;
UPDATE tills SET balance = balance + %(amount)s WHERE id = %(till)s;
INSERT INTO orders (account, product, amount) VALUES (%(payer)s, %(product)s, %(amount)s)
"""
_TRANSFER = """
UPDATE accounts SET balance = balance - %(amount)s WHERE id = %(payer)s;
UPDATE accounts SET balance = balance + %(amount)s WHERE id = %(payee)s
"""


class Shop:
    """Makes the shop's tables, and writes orders and transfers to them from a thread."""

    def __init__(self, config: Config) -> None:
        self.transactions = 0
        self._config = config
        self._random = random.Random(1)
        self._order = _ORDER.format(points="")

    def open(self, *, pglogical: bool) -> Decimal:
        """Makes the tables, and returns all the money that there is."""
        self.ask(_TABLES + ("CREATE EXTENSION pglogical" if pglogical else ""))
        return Decimal(self.ask("SELECT sum(balance) FROM accounts")[0][0])

    def start_giving_points(self) -> None:
        self.ask(SCHEMA_CHANGE)
        self._order = _ORDER.format(points=", points = coalesce(points, 0) + 1")

    def ask(self, query: str) -> list[tuple[Any, ...]]:
        with closing(connect(self._config)) as connection, explained():
            connection.execute("SET search_path = public")
            cursor = connection.execute(query.encode())
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def trading(self, pause_seconds: float = _PAUSE_SECONDS) -> Iterator[Future[None]]:
        closed = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            customers = pool.submit(self._trade, closed, pause_seconds)
            try:
                yield customers
            finally:
                closed.set()
        customers.result()

    def _trade(self, closed: threading.Event, pause_seconds: float) -> None:
        with closing(connect(self._config)) as connection, explained():
            connection.execute("SET search_path = public")
            while not closed.wait(pause_seconds):
                payer, payee = self._random.sample(range(1, CUSTOMERS + 1), 2)
                product, price = self._random.choice(list(_PRICES.items()))
                facts = {"payer": payer, "payee": payee, "product": product, "amount": Decimal(price)}
                statements = self._random.choice((self._order, _TRANSFER))
                connection.execute(statements.encode(), facts | {"till": 1 + payer % _TILLS})
                self.transactions += 1
