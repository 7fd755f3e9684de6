"""When the offsets of a Kafka transaction's records are foreseen, and when they are in doubt."""

from bridge.kafka.checkpoint import Range
from bridge.pipeline.forecast import RangeForecast
from bridge.records.batch import PartitionBatch


def batch(records, partition=0, size=10):
    made = PartitionBatch(None, "t", partition)
    for _ in range(records):
        made.append(None, b"x" * size)
    return made


def transact(forecast, start):
    """One record that lands at `start`. Returns what was foreseen."""
    forecast.add(batch(1))
    foreseen = forecast.ranges()
    forecast.ended([Range("t", 0, start, start + 1, 1)])
    return foreseen


def trusting():
    forecast = RangeForecast()
    assert transact(forecast, 10) == transact(forecast, 12) == []
    return forecast


def test_records_follow_the_last_marker():
    forecast = trusting()
    forecast.add(batch(2))
    forecast.add(batch(3))
    assert forecast.ranges() == [Range("t", 0, 14, 19, 5)]


def test_one_unknown_partition_puts_all_in_doubt():
    forecast = trusting()
    forecast.add(batch(1))
    forecast.add(batch(1, partition=1))
    assert forecast.ranges() == []


def test_a_large_transaction_is_neither_kept_nor_foreseen():
    forecast = trusting()
    for size in (10, 2 << 20, 10):
        forecast.add(batch(1, size=size))
    assert (forecast.batches, forecast.ranges()) == ([], [])
    forecast.ended([Range("t", 0, 14, 17, 3)])
    assert transact(forecast, 18) == [Range("t", 0, 18, 19, 1)]


def test_a_broker_whose_markers_take_other_offsets_never_gets_a_forecast():
    forecast = RangeForecast()
    assert not any(transact(forecast, start) for start in range(0, 300, 3))


def test_a_writer_that_comes_back_causes_ever_fewer_aborts():
    forecast, start, wrong = trusting(), 14, 0
    for number in range(5000):
        start += number % 100 == 0
        wrong += any(one.start != start for one in transact(forecast, start))
        start += 2
    assert wrong == 2
