"""Leaves steps out of a schedule for as long as a finding of the same kind remains."""

import re
import time

from tests.differential.choices import PARTITION_NAMES, TABLE_NAMES, TYPE_NAMES
from tests.differential.runs import Finding
from tests.differential.schedule import CHECK, INIT


def shrink(steps, finding, judge, seconds):
    """`judge` takes a schedule and raises its finding. Returns the shortest schedule found, and its finding."""
    deadline = time.monotonic() + seconds
    # A statement that waits ends at a later step, but never past a check.
    steps = steps[: [*steps, CHECK].index(CHECK, min(finding.step, len(steps)))]

    def try_without(unwanted):
        nonlocal steps, finding
        shorter = [step for number, step in enumerate(steps) if step == INIT or number not in unwanted]
        if len(shorter) < len(steps) and time.monotonic() < deadline:
            try:
                judge(shorter)
            except Finding as again:
                if again.kind == finding.kind:
                    steps, finding = shorter, again

    for name in (*TABLE_NAMES, *PARTITION_NAMES, *TYPE_NAMES, "theirs[12]"):
        if name not in finding.detail:
            try_without(
                {number for number, step in enumerate(steps) if re.search(rf"\b{name}\b", step.action)}
            )
    size = len(steps)
    while size := size // 2:
        for end in range(len(steps), 0, -size):
            try_without(range(end - size, end))
    return steps, finding
