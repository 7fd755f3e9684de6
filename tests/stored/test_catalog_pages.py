"""A table's state comes back whole from a compacted topic, as its partitions come and go."""

import random
from dataclasses import replace

from bridge.kafka.stored_state import decode_state, encode_state
from bridge.tables.catalog_pages import CatalogPages, join_pages
from bridge.tables.delivery import Delivery
from bridge.tables.schema import Partition, TableSchema
from bridge.tables.state import TableEvent, TableState


def with_ids(state, ids):
    partitions = tuple(Partition(one, "public", f"p{one}") for one in sorted(ids))
    return replace(
        state,
        schema=replace(state.schema, partitions=partitions),
        deliveries=tuple(Delivery(one, ("all 1 2",)) for one in sorted(ids)),
        unwritten=frozenset(one for one in ids if one % 3),
    )


def write(pages, topic, state):
    records = [event.state for event in pages.split(TableEvent("altered", state, 0, 0))]
    topic.update({record.table: decode_state(encode_state(record)) for record in records})
    return records


def test_every_state_comes_back_also_across_restarts():
    chance = random.Random(1)
    state = TableState(TableSchema(1, "public", "events", (), partitioned=True))
    pages, topic, ids = CatalogPages(), {}, set()
    for size in (5, 32, 33, 64, 65, 64, 66, 200, 199, 40, 3, 70):
        ids = set(chance.sample(sorted(ids), min(len(ids), size - 1)))
        while len(ids) < size:
            ids.add(chance.randrange(2**32))
        state = with_ids(state, ids)
        write(pages, topic, state)
        loaded = join_pages(topic.values())
        assert loaded == {state.table: state}
        if chance.random() < 0.5:
            pages, state = CatalogPages(loaded.values()), loaded[state.table]


def test_a_state_of_the_first_release_is_paged_once_and_then_a_partition_costs_one_page():
    inline = with_ids(TableState(TableSchema(1, "public", "events", (), partitioned=True)), range(2, 732))
    pages, topic = CatalogPages([inline]), {inline.table: inline}
    write(pages, topic, inline)
    more = with_ids(inline, range(2, 733))
    page, own = write(pages, topic, more)
    assert (len(page.schema.partitions) < 20, own.schema.partitions) == (True, ())
    assert join_pages(topic.values()) == {more.table: more}
