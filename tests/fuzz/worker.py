"""Runs one target under libFuzzer: `python -m tests.fuzz.worker TARGET FOLDER [libFuzzer's arguments]`."""

import pickle
import sys
from pathlib import Path

import atheris


def main() -> None:
    target, folder = sys.argv[1], Path(sys.argv[2])
    # The compiled target is guided by the C code's coverage alone, which makes it much quicker.
    with atheris.instrument_imports(include=["bridge"] if target == "parsers" else ["tests.fuzz.inputs"]):
        from tests.fuzz import targets
        from tests.fuzz.inputs import Input

    if target == "parsers":
        check, subject = targets.check_parsers, pickle.loads((folder / "types.pickle").read_bytes())
    else:
        sys.path.insert(0, str(folder))
        from _compiled import CompiledTranscoder

        check, subject = targets.check_transcoders, CompiledTranscoder
    atheris.Setup(sys.argv[:1] + sys.argv[3:], lambda data: check(Input.parse(data), subject))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
