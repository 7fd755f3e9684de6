"""The fuzzer's targets hold for its seeds. Long runs are `python -m fuzz`."""

from bridge.avro import _compiled
from fuzz import seeds, targets
from fuzz.inputs import Input
from tests.avro.values import KINDS


def test_the_seeds():
    types = [kind.type for kind in KINDS.values() for _ in range(2)]
    for case in [*seeds.message_seeds(), *seeds.compiled_value_seeds()]:
        assert Input.parse(case.to_bytes()) == case
        targets.check_parsers(case, types)
        targets.check_transcoders(case, _compiled.Transcoder)
