"""The application: a few sessions that write rows and change tables, one statement at a time."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, count
from random import Random

from bridge.postgres.protocol import control_messages
from tests.simulation.database import Action, Database, Transaction
from tests.simulation.scenario import ASIDE, BRIDGE_ID, Scenario
from tests.simulation.tables import HUGE, INT, TEXT, Attribute, State, Table, Values, has_huge, is_toasted

EVEN_KEYS = "id % 2 = 0"

_SESSIONS = 3
_AIMED = {"update": 10, "move": 8, "delete": 3, "insert": 3, "truncate": 1, "add_column": 0.4}
_FIRST_COLUMNS = (("id", INT), ("n", INT), ("doc", TEXT), ("blob", TEXT))


def note(
    content: control_messages.Gone
    | control_messages.Rewritten
    | control_messages.Watermark
    | control_messages.SnapshotRequest
    | control_messages.MendRequest,
) -> Action:
    return Action("note", content=control_messages.encode_control_message(BRIDGE_ID, content))


class Workload:
    def __init__(self, database: Database, scenario: Scenario, random: Random, seen: Counter[str]) -> None:
        self.statements = 0
        # Transactions still end, but get no more statements.
        self.paused = False
        # With no trigger, the model cannot tell when the bridge learns that a name has changed hands.
        self.may_swap_unseen: Callable[[], bool] = lambda: False
        self._database = database
        self._scenario = scenario
        self._random = random
        self._seen = seen
        self._enlarged: set[int] = set()
        self._serial = count(1000)
        tables = {name: self._new_table(name, 1, filled=random.random() < 0.9) for name in scenario.tables}
        database.run_alone(Action("replace", effect=lambda state: tables))

    def step(self) -> None:
        database, random = self._database, self._random
        session = random.randrange(_SESSIONS)
        if self.paused and session >= len(database.running):
            return
        transaction = random.choice(database.running) if session < len(database.running) else database.begin()
        if transaction.committed:
            if random.random() < 0.5:
                database.reveal(transaction)
        elif self.paused or (transaction.actions and random.random() < 0.4):
            self._end(transaction)
        else:
            weights = self._scenario.statements
            statement = random.choices(list(weights), list(weights.values()))[0]
            name = random.choice(list(self._scenario.tables))
            self.statements += 1
            if name in database.dirty or statement == "recreate":
                getattr(self, f"_{statement}")(transaction, name)
        if random.random() < 0.1:
            database.pad()

    def aim_at(self, name: str) -> None:
        """One short transaction on this table, for a moment that chance alone seldom hits."""
        if name not in self._database.dirty:
            return
        transaction = self._database.begin()
        for statement in self._random.choices(
            list(_AIMED), list(_AIMED.values()), k=self._random.randint(1, 3)
        ):
            getattr(self, f"_{statement}")(transaction, name)
        self._end(transaction)

    def finish(self) -> None:
        for transaction in list(self._database.running):
            if not transaction.committed:
                self._database.commit(transaction)
            self._database.reveal(transaction)
        transaction = self._database.begin()
        self._database.readers.clear()
        for name in [name for name, table in self._database.dirty.items() if table.kind == "refused"]:
            self._switch_key(transaction, name)
        self._database.commit(transaction)
        self._database.reveal(transaction)
        for name, table in self._database.dirty.items():
            if table.id in self._enlarged:
                self._cure(name)

    def _cure(self, name: str) -> None:
        """What an operator does about rows that are too large."""
        transaction = self._database.begin()
        for place, row in self._database.dirty[name].rows.items():
            if has_huge(row):
                self._write(transaction, self._database.dirty[name], place, place, row | {"doc": "small"})
        self._database.commit(transaction)
        self._database.reveal(transaction)
        request = control_messages.SnapshotRequest("public", name, None, True)
        if self._scenario.errors == "dead_letter":
            request = control_messages.MendRequest("public", name)
        self._database.run_alone(note(request))

    def announce(self) -> None:
        """What the bridge's look at the catalog writes, for tables that changed with no trigger to say so."""
        for name, table in self._database.visible.items():
            if table.unannounced and not self._database.is_locked(name):
                action = Action(
                    "note", content=control_messages.encode_schema_report(BRIDGE_ID, table.describe())
                )
                action.effect = _changing(name, lambda found: replace(found, unannounced=False))
                self._database.run_alone(action)
                self._seen["a change of shape is found by looking"] += 1

    def _end(self, transaction: Transaction) -> None:
        if self._random.random() < 0.05:
            self._database.roll_back(transaction)
            return
        self._database.commit(transaction)
        if self._random.random() >= self._scenario.slow_commits:
            self._database.reveal(transaction)

    def _value(self, table: Table, attribute: Attribute) -> int | str | None:
        # Few values where there is no key, so that rows repeat.
        number = next(self._serial) if table.has_key else self._random.randrange(2)
        if attribute.type == INT:
            return number
        choices = (f"big {number}",) * 3 + (f"small {number}", None) if table.has_key else ("big",)
        return self._random.choice(choices)

    def _new_row(self, table: Table, key: int) -> tuple[int, Values]:
        row = {attribute.name: self._value(table, attribute) for attribute in table.attributes}
        return (key, row | {"id": key}) if table.has_key else (next(self._serial), row)

    def _new_table(self, name: str, xid: int, *, filled: bool) -> Table:
        attributes = tuple(
            Attribute(column, number, kind, xid) for number, (column, kind) in enumerate(_FIRST_COLUMNS, 1)
        )
        table = Table(next(self._serial), name, self._scenario.tables[name], attributes, next(self._serial))
        keys = [key for key in range(self._scenario.keys) if filled and self._random.random() < 0.6]
        return replace(table, rows=dict(self._new_row(table, key) for key in keys))

    def _free_key(self, table: Table) -> int | None:
        free = [key for key in range(self._scenario.keys) if key not in table.rows]
        return self._random.choice(free) if free else None

    def _some_row(self, table: Table) -> int | None:
        return self._random.choice(list(table.rows)) if table.rows and table.kind != "insert only" else None

    def _write(
        self, transaction: Transaction, table: Table, was: int | None, now: int | None, new: Values | None
    ) -> None:
        if self._database.lock_rows(transaction, table.name, {was, now} - {None}):
            old = None if was is None else table.rows[was]
            kept = [name for name in new if new[name] == old[name]] if old and new else []
            untouched = frozenset(name for name in kept if is_toasted(old[name]))
            effect = _changing(table.name, lambda found: found.with_row(was, now, new))
            self._database.act(transaction, Action("write", (table,), effect, old, new, untouched))

    def _insert(self, transaction: Transaction, name: str) -> None:
        table = self._database.dirty[name]
        if (key := self._free_key(table)) is not None:
            self._write(transaction, table, None, *self._new_row(table, key))

    def _update(self, transaction: Transaction, name: str) -> None:
        table = self._database.dirty[name]
        if (place := self._some_row(table)) is not None:
            changed = [one for one in table.attributes[1:] if one.name == "n" or self._random.random() < 0.3]
            new = table.rows[place] | {one.name: self._value(table, one) for one in changed}
            self._write(transaction, table, place, place, new)

    def _enlarge(self, transaction: Transaction, name: str) -> None:
        table = self._database.dirty[name]
        if (place := self._some_row(table)) is not None:
            self._enlarged.add(table.id)
            self._write(transaction, table, place, place, table.rows[place] | {"doc": HUGE})

    def _move(self, transaction: Transaction, name: str) -> None:
        table = self._database.dirty[name]
        place, key = self._some_row(table), self._free_key(table)
        if table.has_key and place is not None and key is not None:
            self._write(transaction, table, place, key, table.rows[place] | {"id": key})

    def _delete(self, transaction: Transaction, name: str) -> None:
        table = self._database.dirty[name]
        if (place := self._some_row(table)) is not None:
            self._write(transaction, table, place, None, None)

    def _truncate(self, transaction: Transaction, name: str) -> None:
        dirty = self._database.dirty
        names = [other for other in dirty if other == name or self._random.random() < 0.3]
        # pglogical cannot tell two TRUNCATEs in a row from one of both tables.
        sent = [one for one in transaction.actions if one.kind != "write" or one.tables[0].kind != "refused"]
        again = sent and sent[-1].kind == "truncate"
        if not again and self._database.lock_tables(transaction, *names):
            emptied = {one: replace(dirty[one], rows={}, filenode=next(self._serial)) for one in names}
            action = Action("truncate", tuple(emptied.values()), lambda state: state | emptied)
            self._database.act(transaction, action)

    def _add_column(self, transaction: Transaction, name: str) -> None:
        table = self._database.dirty[name]
        number, default = table.last_number + 1, self._random.choice((None, next(self._serial)))
        added = Attribute(self._free_name(table), number, INT, transaction.xid, default, default is not None)
        rows = {place: row | {added.name: default} for place, row in table.rows.items()}
        attributes = (*table.attributes, added)
        self._alter(transaction, replace(table, attributes=attributes, rows=rows, last_number=number))

    def _drop_column(self, transaction: Transaction, name: str) -> None:
        table = self._database.dirty[name]
        if spare := table.attributes[3:]:
            gone = self._random.choice(spare)
            kept = tuple(one for one in table.attributes if one != gone)
            rows = {place: {one.name: row[one.name] for one in kept} for place, row in table.rows.items()}
            self._alter(transaction, replace(table, attributes=kept, rows=rows))

    def _replace_column(self, transaction: Transaction, name: str) -> None:
        """The new column may have the old one's name and type, which the stream then cannot tell apart."""
        self._drop_column(transaction, name)
        self._add_column(transaction, name)

    def _rename_column(self, transaction: Transaction, name: str) -> None:
        table = self._database.dirty[name]
        if spare := table.attributes[3:]:
            old = self._random.choice(spare)
            new = old._replace(name=self._free_name(table), xmin=transaction.xid)
            attributes = tuple(new if one == old else one for one in table.attributes)
            names = [one.name for one in attributes]
            rows = {
                place: dict(zip(names, map(row.get, table.columns), strict=True))
                for place, row in table.rows.items()
            }
            self._alter(transaction, replace(table, attributes=attributes, rows=rows))

    def _free_name(self, table: Table) -> str:
        """The first that is free, so that names come back."""
        return next(name for name in chain(["blob"], map("c{}".format, count())) if name not in table.columns)

    def _switch_key(self, transaction: Transaction, name: str) -> None:
        """Drops the primary key, or adds one on new numbers."""
        table = self._database.dirty[name]
        kinds = {"keyed": "refused", "refused": "keyed", "keyed full": "keyless"}
        if table.kind in kinds:
            rows = table.rows
            if table.kind == "refused":
                rows = {key: row | {"id": key} for key, row in enumerate(rows.values())}
            self._alter(transaction, replace(table, kind=kinds[table.kind], rows=rows))

    def _switch_identity(self, transaction: Transaction, name: str) -> None:
        table = self._database.dirty[name]
        if table.has_key:
            self._alter(transaction, replace(table, kind="keyed" if table.sends_whole_rows else "keyed full"))

    def _rewrite(self, transaction: Transaction, name: str) -> None:
        self._alter_using(transaction, name, "doc", TEXT, lambda value: value and value + "'")

    def _retype(self, transaction: Transaction, name: str) -> None:
        if self._database.dirty[name].attributes[1].type == INT:
            self._alter_using(transaction, name, "n", TEXT, str)
        else:
            self._alter_using(transaction, name, "n", INT, lambda value: len(value or ""))

    def _rewrite_key(self, transaction: Transaction, name: str) -> None:
        self._alter_using(transaction, name, "id", INT, lambda key: key ^ 1)

    def _alter_using(
        self, transaction: Transaction, name: str, column: str, kind: int, using: Callable
    ) -> None:
        table = self._rebuilt(transaction, self._database.dirty[name])
        attributes = tuple(
            one._replace(type=kind, xmin=transaction.xid) if one.name == column else one
            for one in table.attributes
        )
        rows = {place: row | {column: using(row[column])} for place, row in table.rows.items()}
        if table.has_key:
            rows = {row["id"]: row for row in rows.values()}
        self._alter(transaction, replace(table, attributes=attributes, rows=rows), rewrites=True)

    def _vacuum_full(self, transaction: Transaction, name: str) -> None:
        """No event trigger fires for it, and it cannot be part of a larger transaction."""
        if not transaction.actions and self._database.lock_tables(transaction, name):
            table = self._rebuilt(transaction, self._database.dirty[name])
            self._database.act(transaction, Action("alter", (table,), lambda state: state | {name: table}))
            self._end(transaction)

    def _rebuilt(self, transaction: Transaction, table: Table) -> Table:
        attributes = tuple(
            one._replace(has_missing_value=False, xmin=transaction.xid) if one.has_missing_value else one
            for one in table.attributes
        )
        return replace(table, attributes=attributes, filenode=next(self._serial))

    def _alter(self, transaction: Transaction, table: Table, *, rewrites: bool = False) -> None:
        if not self._database.lock_tables(transaction, table.name):
            return
        table = replace(table, unannounced=not self._scenario.by_trigger)
        self._database.act(transaction, Action("alter", (table,), lambda state: state | {table.name: table}))
        if self._scenario.by_trigger:
            if rewrites and table.rows:
                self._database.act(transaction, note(control_messages.Rewritten(table.id)))
            self._report(transaction, table)

    def _report(self, transaction: Transaction, table: Table) -> None:
        # Dead rows can make a table with no rows look used.
        described = table.describe(empty=not table.rows and self._random.random() < 0.8)
        content = control_messages.encode_schema_report(BRIDGE_ID, described, by_trigger=True)
        self._database.act(transaction, Action("note", content=content))

    def _recreate(self, transaction: Transaction, name: str) -> None:
        """DROP TABLE, then perhaps CREATE TABLE or CREATE TABLE AS, whose rows are not streamed."""
        database = self._database
        if not database.lock_tables(transaction, name):
            return
        if old := database.dirty.get(name):
            database.act(transaction, note(control_messages.Gone(old.id)))
            database.act(transaction, Action("replace", (old,), lambda state: _without(state, name)))
        if not old or self._random.random() < 0.8:
            table = self._new_table(name, transaction.xid, filled=self._random.random() < 0.6)
            database.act(transaction, Action("replace", (table,), lambda state: state | {name: table}))
            self._report(transaction, table)

    def _swap(self, transaction: Transaction, name: str) -> None:
        dirty, by_trigger = self._database.dirty, self._scenario.by_trigger
        possible = {"a", "b"} <= dirty.keys() and (by_trigger or self.may_swap_unseen())
        if possible and self._database.lock_tables(transaction, "a", "b"):
            swapped = {
                new: replace(dirty[old], name=new, unannounced=not by_trigger) for old, new in ("ba", "ab")
            }
            action = Action("replace", tuple(swapped.values()), lambda state: state | swapped)
            self._database.act(transaction, action)
            for table in (replace(dirty["a"], name=ASIDE), *swapped.values()) if by_trigger else ():
                self._report(transaction, table)

    def _request_snapshot(self, transaction: Transaction, name: str) -> None:
        where, reset = self._random.choice(((None, True), (None, True), (None, False), (EVEN_KEYS, False)))
        self._database.run_alone(note(control_messages.SnapshotRequest("public", name, where, reset)))

    def _message(self, transaction: Transaction, name: str) -> None:
        content = f"message {next(self._serial)}"
        if self._random.random() < 0.5:
            self._database.emit_message(content)
        else:
            self._database.act(transaction, Action("message", content=content))


def _changing(name: str, change: Callable[[Table], Table]) -> Callable[[State], State]:
    return lambda state: state | {name: change(state[name])}


def _without(state: State, name: str) -> State:
    return {other: table for other, table in state.items() if other != name}
