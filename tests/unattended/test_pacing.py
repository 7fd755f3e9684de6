from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.kafka.pacing import Pacer
from bridge.records.batch import PartitionBatch

PARTS = st.none() | st.integers(0, 300).map(bytes)
RECORDS = st.lists(st.tuples(PARTS, PARTS, st.sampled_from([None, [("old", bytes(90))]])), min_size=1)


def records_of(batch):
    pairs = enumerate(zip(batch.keys, batch.values, strict=True))
    return [(batch.partition, key, value, batch.headers.get(index)) for index, (key, value) in pairs]


def size_of(records):
    return sum(len(key or b"") + len(value or b"") + 93 * bool(headers) for _, key, value, headers in records)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 2), RECORDS)), st.integers(1, 2000), st.integers(1, 1000))
def test_records_keep_their_order_and_only_a_lone_one_exceeds_a_limit(batches, queue_bytes, batch_bytes):
    pacer, given_records, flushes = Pacer(queue_bytes), [], [[]]
    for partition, records in batches:
        batch = PartitionBatch(None, "topic", partition)
        for record in records:
            batch.append(*record)
        given_records += records_of(batch)
        for piece in pacer.pieces(batch, batch_bytes):
            if piece is None:
                flushes.append([])
            else:
                assert piece.size == size_of(records_of(piece))
                flushes[-1] += records_of(piece)
    assert [record for queued in flushes for record in queued] == given_records
    for queued in flushes:
        assert len(queued) <= 1 or size_of(queued) <= queue_bytes
        for partition in range(3):
            own = [record for record in queued if record[0] == partition]
            assert len(own) <= 1 or size_of(own) <= batch_bytes
