"""Random kills under concurrent writers; and, planted in what that run left, each fault that the checker is for."""

import copy
import random
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.campaign import outputs, workload
from tests.campaign.checker import check
from tests.campaign.evidence import gather
from tests.faults.support import wait_until_confirmed
from tests.support.bridge import Bridge
from tests.support.stack import new_database


@pytest.fixture(scope="module")
def after_random_kills(stack, tmp_path_factory):
    chance = random.Random(1)
    with (
        new_database(stack.postgres) as dsn,
        closing(Bridge(tmp_path_factory.mktemp("kills"), dsn, stack.kafka, stack.registry)) as bridge,
    ):
        bridge.configure(postgres={"plugin": "pgoutput", "insert_only": workload.INSERT_ONLY})
        bridge.configure(**outputs.SETTINGS)
        bridge.sql(workload.SCHEMA)
        bridge.catch_up()
        with workload.Workload(dsn, seed=1, per_second=60):
            for _ in range(4):
                process = bridge.start()
                wait_until_confirmed(bridge)
                time.sleep(chance.uniform(0, 0.2))
                process.kill()
        bridge.catch_up()
        bridge.commits()
        evidence = gather(dsn, stack.kafka, stack.registry, bridge.name)
        return evidence, outputs.gather(evidence, stack.kafka, stack.registry, bridge.name)


@pytest.fixture
def evidence(after_random_kills):
    return copy.deepcopy(after_random_kills[0])


@pytest.fixture
def written(after_random_kills):
    return copy.deepcopy(after_random_kills[1])


def kinds(evidence):
    return {finding.kind for finding in check(evidence)}


def records_of(evidence, xid):
    everything = (record for records in evidence.records.values() for record in records)
    return [record for record in everything if record.value and record.value["source"]["txId"] == xid]


def a_transaction(evidence):
    """One that wrote several rows."""
    sizes = Counter(noted.xid for noted in evidence.noted if noted.op in "cu")
    return next(xid for xid, size in sizes.items() if size > 2)


def remanifest(evidence, batch_of):
    """Renumbers offsets and rewrites ranges as a faulty bridge would, so that the manifests give nothing away."""
    for manifest in evidence.manifests:
        manifest["ranges"] = []
    for records in evidence.records.values():
        ranges = {}
        for offset, record in enumerate(records):
            batch = batch_of[record.topic, record.partition, record.offset]
            record.offset = offset
            if (record.partition, batch) not in ranges:
                new = {"topic": record.topic, "partition": record.partition, "start": offset, "records": 0}
                evidence.manifests[batch]["ranges"].append(ranges.setdefault((record.partition, batch), new))
            listed = ranges[record.partition, batch]
            listed.update(end=offset + 1, records=listed["records"] + 1)


def batches(evidence):
    return {
        (listed["topic"], listed["partition"], offset): batch
        for batch, manifest in enumerate(evidence.manifests)
        for listed in manifest["ranges"]
        for offset in range(listed["start"], listed["end"])
    }


def remove(evidence, unwanted):
    for records in evidence.records.values():
        records[:] = [record for record in records if record not in unwanted]
    remanifest(evidence, batches(evidence))


def test_random_kills_lose_repeat_reorder_and_split_nothing(evidence):
    assert len({noted.xid for noted in evidence.noted}) > 20
    assert check(evidence) == []
    remanifest(evidence, batches(evidence))
    assert check(evidence) == []


def test_a_lost_transaction_is_found(evidence):
    remove(evidence, records_of(evidence, a_transaction(evidence)))
    assert kinds(evidence) - {"diverged"} == {"lost"}


def test_a_repeated_change_is_found(evidence):
    records = evidence.records["accounts"]
    index = next(index for index, record in enumerate(records) if record.value and record.value["op"] == "u")
    records.insert(index, replace(records[index]))
    remanifest(evidence, batches(evidence))
    assert kinds(evidence) == {"repeated"}


def test_two_records_that_changed_places_are_found(evidence):
    one, other = next(
        pair
        for pair in pairwise(evidence.records["events"])
        if pair[0].partition == pair[1].partition and pair[0].value["op"] == pair[1].value["op"] == "c"
    )
    one.value, other.value = other.value, one.value
    assert kinds(evidence) == {"reordered"}


def test_a_reordered_key_is_found_even_if_the_positions_look_right(evidence):
    latest = {}
    for index, noted in enumerate(evidence.noted):
        earlier = latest.get((noted.table_name, noted.id))
        if noted.op == "u" and earlier and evidence.noted[earlier].xid != noted.xid:
            break
        if noted.op == "u":
            latest[noted.table_name, noted.id] = index
    evidence.noted.insert(earlier, evidence.noted.pop(index))
    assert any("earlier changes of its key" in finding.detail for finding in check(evidence))


def test_a_transaction_that_lacks_a_change_is_found(evidence):
    remove(evidence, records_of(evidence, a_transaction(evidence))[:1])
    assert kinds(evidence) - {"diverged"} == {"partial"}


def test_a_transaction_split_over_two_kafka_transactions_is_found(evidence):
    batch_of = batches(evidence)
    first = records_of(evidence, a_transaction(evidence))[0]
    batch = batch_of[first.topic, first.partition, first.offset]
    for place in batch_of:
        if place[:2] == (first.topic, first.partition) and place[2] <= first.offset:
            batch_of[place] = min(batch_of[place], batch - 1)
    remanifest(evidence, batch_of)
    assert any("is split" in finding.detail for finding in check(evidence) if finding.kind == "partial")


def test_a_change_that_was_rolled_back_is_found(evidence):
    xid = a_transaction(evidence)
    evidence.noted = [noted for noted in evidence.noted if noted.xid != xid]
    assert "invented" in kinds(evidence)


def test_a_wrong_snapshot_row_is_found(evidence):
    evidence.records["documents"][0].value["after"]["body"] = "stale"
    assert kinds(evidence) == {"diverged"}


def other_kinds(evidence, written):
    findings = outputs.check_flat(evidence, written) + outputs.check_outbox(evidence, written)
    return {finding.kind for finding in findings}


def test_random_kills_do_no_harm_to_flat_rows_and_events(evidence, written):
    assert len(written.flat["documents"]) > 150 and sum(map(len, written.events.values())) > 10
    assert other_kinds(evidence, written) == set()


@pytest.mark.parametrize("output", ["flat", "events"])
def test_a_record_in_the_place_of_another_is_found_in_each_output(evidence, written, output):
    *_, one, other = max(getattr(written, output).values(), key=len)
    other.key, other.value, other.headers = one.key, one.value, one.headers
    found = other_kinds(evidence, written)
    assert "repeated" in found and found & {"lost", "partial"}


def test_events_that_changed_places_are_found(evidence, written):
    streamed = {noted.id for noted in evidence.noted if (noted.table_name, noted.op) == ("outbox", "c")}
    one, other = next(
        pair
        for records in written.events.values()
        for pair in pairwise(record for record in records if int(record.headers["id"]) in streamed)
        if pair[0].partition == pair[1].partition
    )
    for part in ("key", "value", "headers"):
        vars(one)[part], vars(other)[part] = vars(other)[part], vars(one)[part]
    assert "reordered" in other_kinds(evidence, written)


def test_an_unchanged_value_that_passes_for_null_is_found(evidence, written):
    for record in written.flat["documents"]:
        if record.headers.pop("__walbridge.unchanged", None):
            record.value["body"] = None
    assert other_kinds(evidence, written) == {"diverged"}
