"""Counts page faults in a process of its own, since the settings cannot be taken back."""

import os
import subprocess
import sys

ROUNDS_OF_BATCHES = """
import resource
from bridge.runtime.allocator import keep_freed_memory

def faults_of_a_round():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    batches = [b"x" * 900_000 for _ in range(12)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

keep_freed_memory()
print([faults_of_a_round() for _ in range(4)][-1])
"""


def faults(**settings: str) -> int:
    return int(subprocess.check_output([sys.executable, "-c", ROUNDS_OF_BATCHES], env=os.environ | settings))


def test_freed_batches_are_used_again_unless_the_user_has_tuned_glibc():
    assert 10 * faults() < faults(MALLOC_MMAP_THRESHOLD_="131072")


HOOK_WITH_CYCLES = """
import weakref
from bridge.runtime.allocator import collect_garbage_less_often

class Row:
    pass

collect_garbage_less_often()
alive, most = weakref.WeakSet(), 0
for _ in range(20_000):
    row = Row()
    row.itself = row
    alive.add(row)
    most = max(most, len(alive))
print(most)
"""


def test_rows_that_a_hook_leaves_in_cycles_do_not_pile_up():
    assert int(subprocess.check_output([sys.executable, "-c", HOOK_WITH_CYCLES])) < 3000
