"""The publisher may wait without a flush only while a delivery report is sure to come."""

import random

from bridge.kafka.undelivered import Undelivered

BATCH = 1000
PLACE, OTHER = ("topic", 0), ("topic", 1)


def test_a_full_batch_is_one_partitions_and_ends_with_its_reports():
    undelivered = Undelivered(BATCH)
    for place in (PLACE, PLACE, OTHER, OTHER):
        undelivered.queued(place, 600)
    assert not undelivered.has_full_batch
    undelivered.queued(PLACE, 600)
    assert undelivered.has_full_batch
    undelivered.reported(PLACE)
    assert not undelivered.has_full_batch and PLACE in undelivered
    undelivered.reported(PLACE)
    undelivered.reported(PLACE)
    assert PLACE not in undelivered and OTHER in undelivered


def test_it_never_counts_on_a_batch_that_is_not_full():
    chance, full_batches = random.Random(1), 0
    undelivered = Undelivered(BATCH)
    # The size of each queued record, and whether it ends its run.
    queue = []
    for _ in range(3000):
        if chance.random() < 0.3:
            sizes = [chance.randint(1, 300) for _ in range(chance.randint(1, 8))]
            queue += [(size, at == len(sizes)) for at, size in enumerate(sizes, 1)]
            undelivered.queued(PLACE, sum(sizes))
        for _ in range(min(chance.randint(0, 3), len(queue))):
            if queue.pop(0)[1]:
                undelivered.reported(PLACE)
        assert (PLACE in undelivered) == bool(queue)
        if undelivered.has_full_batch:
            full_batches += 1
            assert sum(size for size, _ in queue) > BATCH
    assert full_batches > 100
