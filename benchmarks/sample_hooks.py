"""The hooks that benchmarks/hook_cost.py measures. Each gives one record for each row of `orders`."""

from bridge.hooks import Change, Record


def unchanged(change: Change) -> Change:
    return change


def filtered(change: Change) -> Change | None:
    return change.where(lambda order: order["status"] != "cancelled")


def edited(change: Change) -> Change:
    return change.map_column("note", str.upper)


def reshaped(change: Change) -> Record:
    return Record({name: change.row[name] for name in ("id", "status", "amount")})
