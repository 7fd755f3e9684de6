"""Keys must land where Java's producer puts them."""

from random import Random

import confluent_kafka
import pytest

from bridge.records.batch import murmur2, partition_for


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        # The results that Kafka's own UtilsTest expects, as signed 32-bit numbers.
        (b"21", -973932308),
        (b"foobar", -790332482),
        (b"a-little-bit-long-string", -985981536),
        (b"a-little-bit-longer-string", -1486304829),
        (b"abc", 479470107),
    ],
)
def test_javas_hashes(key, expected):
    assert murmur2(key) == expected % 2**32


def test_librdkafkas_partitions():
    rng = Random(1)
    for size in range(1, 200):
        key, partitions = rng.randbytes(size), rng.choice([1, 3, 16, 1000, 2**31 - 1])
        assert partition_for(key, partitions) == confluent_kafka.murmur2(key, partitions)
