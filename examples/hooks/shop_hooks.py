"""Hooks for a shop with the tables `orders`, `customers` and `products`. walbridge.toml gives each an output."""

from collections.abc import Iterator

from bridge.hooks import Change, Record

EUROPE = {"DE", "FR", "NL"}


def european_orders(change: Change) -> Change | None:
    """A row filter. An order whose country changes to one outside Europe is deleted downstream."""
    return change.where(lambda order: order["country"] in EUROPE)


def customers(change: Change) -> Change:
    """Keeps only the domain of each address, and says so in a header."""
    masked = change.map_column("email", lambda email: "***@" + email.rpartition("@")[2])
    return masked.replace(headers={"masked": "email"})


def search_documents(change: Change) -> Iterator[Record]:
    """A document for a search index, and on another topic, a note when a product is out of stock."""
    key = f"product-{change.primary_key['id']}"
    if change.before and change.before["id"] != change.primary_key["id"]:
        yield Record(None, key=f"product-{change.before['id']}")
    if change.after is None:
        yield Record(None, key=key)
        return
    product = change.after
    yield Record({"title": product["name"].title(), "price": product["price"]}, key=key)
    if change.op == "u" and product["stock"] == 0:
        yield Record({"id": product["id"], "at": change.commit_time}, key=key, topic="stock.empty")
