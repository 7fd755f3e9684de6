"""The fuzzer's targets hold for its seeds. Long runs are `python -m tests.fuzz`."""

from bridge.records import _compiled
from tests.fuzz import seeds, targets
from tests.fuzz.inputs import Input
from tests.records.values import KINDS


def test_the_seeds():
    types = [kind.type for kind in KINDS.values() for _ in range(2)]
    for case in [*seeds.message_seeds(), *seeds.compiled_value_seeds()]:
        assert Input.parse(case.to_bytes()) == case
        targets.check_parsers(case, types)
        targets.check_transcoders(case, _compiled.CompiledTranscoder)
