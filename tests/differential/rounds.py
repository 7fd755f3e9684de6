"""A round: one schedule, run with and without walbridge, and judged."""

from collections import Counter

from tests.differential.allowed import allowance
from tests.differential.generator import Generator
from tests.differential.runs import BridgedRun, Finding, PlainRun
from tests.differential.schedule import CHECK, SESSIONS, Step
from tests.support.bridge import Bridge

_FAILURE = "SELECT 1 / 0"


def generate(servers, mode, seed, ddl_statements):
    """The seed's schedule, and its outcomes without walbridge."""
    with PlainRun(servers, mode) as run:
        # Before 18, pgoutput cannot send them, and the bridge stops as documented.
        generated_columns = mode == "pglogical" or run.sessions.observer.info.server_version >= 180000
        steps = Generator(seed, run, generated_columns=generated_columns).generate(ddl_statements)
        run.take(CHECK)
        return steps, run.sessions.outcomes


def judge(servers, mode, steps, expected=None, set_up=Bridge.init):
    """Raises the first `Finding`, or returns counts of what happened."""
    finding = None
    with BridgedRun(servers, mode, set_up) as run:
        try:
            for step in steps:
                run.take(step)
            run.finish()
        except Finding as error:
            finding = error
    taken, outcomes = [*steps, CHECK][: run.number + 1], run.sessions.outcomes
    refused = {
        number: allowed for number in outcomes if (allowed := allowance(mode, taken, outcomes, number))
    }
    # The generator's own queries refresh a session's caches, so only a replay can confirm a difference.
    if finding or expected is None or any(expected[number] != outcomes[number] for number in outcomes):
        expected = _plain_outcomes(servers, mode, taken, {number: outcomes[number] for number in refused})
    for number, outcome in sorted(outcomes.items()):
        if number not in refused and not _are_alike(taken[number], outcome, expected[number]):
            detail = f"{taken[number]}\n  without: {expected[number]}\n  with:    {outcome}"
            finding = Finding("difference", number, detail + (f"\nLater, {finding}" if finding else ""))
            break
    if finding:
        finding.remarks = run.remarks()
        raise finding
    return _counts(taken, run) + Counter(f"documented: {allowed.name}" for allowed in refused.values())


def _are_alike(step, outcome, expected):
    """Whether a CASCADE meets its error or a locked table first depends on the physical order of catalog rows."""
    both_failed = step.action.endswith(" CASCADE") and not (outcome.succeeded or expected.succeeded)
    return outcome == expected or (both_failed and "error 57014" in (outcome.result, expected.result))


def _plain_outcomes(servers, mode, steps, refused):
    """A statement that walbridge may refuse is made to fail here too, so that the databases stay alike."""
    with PlainRun(servers, mode) as run:
        for number, step in enumerate(steps):
            if number in refused:
                waited = refused[number].waited_until is not None
                step = Step(step.actor, f"{step.action}; {_FAILURE}" if waited else _FAILURE)
            run.take(step)
        return run.sessions.outcomes


def _counts(steps, run):
    counts = Counter(
        {
            f"rounds: {run.mode}": 1,
            "checks of the topics": steps.count(CHECK),
            "changes replayed": run.replica.changes.total(),
            "errors that the triggers logged": run.trigger_errors,
            "retries of the bridge": run.retries,
            "statements that waited briefly for the bridge": run.sessions.waits_for_bridge,
        }
    )
    for number, outcome in run.sessions.outcomes.items():
        if (step := steps[number]).actor in SESSIONS:
            counts["statements"] += 1
            counts["statements that waited for another session"] += outcome.waited_until is not None
            counts[f"DDL that {'succeeded' if outcome.succeeded else 'failed'}"] += step.is_ddl
    return counts
