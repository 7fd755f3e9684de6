"""Run with `pytest`. No server is needed."""

from decimal import Decimal

from shop_hooks import customers, european_orders, search_documents

from bridge.hooks import Record
from bridge.hooks.testing import delete, insert, run, update

ORDER = {"id": 1, "country": "DE"}
PRODUCT = {"id": 7, "name": "green tea", "price": Decimal("4.50"), "stock": 3}


def test_only_european_orders_pass():
    assert [change.after for change in run(european_orders, insert("orders", ORDER))] == [ORDER]
    assert run(european_orders, insert("orders", ORDER | {"country": "US"})) == []


def test_an_order_that_leaves_europe_is_deleted():
    (change,) = run(european_orders, update("orders", ORDER, {"country": "US"}))
    assert (change.op, change.before) == ("d", {"id": 1})


def test_the_old_address_is_masked_too():
    old = {"id": 1, "email": "ann@a.example"}
    (change,) = run(customers, update("customers", old, {"email": "ann@b.example"}, full_identity=True))
    assert (change.before["email"], change.after["email"]) == ("***@a.example", "***@b.example")


def test_a_product_that_sells_out_gives_two_records():
    document, note = run(search_documents, update("products", PRODUCT, {"stock": 0}))
    assert document == Record({"title": "Green Tea", "price": Decimal("4.50")}, key="product-7")
    assert note.topic == "stock.empty"


def test_a_product_leaves_the_index_when_it_is_deleted_or_renumbered():
    tombstone = Record(None, key="product-7")
    assert run(search_documents, delete("products", PRODUCT)) == [tombstone]
    assert run(search_documents, update("products", PRODUCT, {"id": 8}))[0] == tombstone
