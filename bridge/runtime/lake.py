"""What `status` and the console say about the lake, from the reports that the mirror and `verify` have left."""

import time
from typing import Any

from bridge.kafka.checkpoint import Checkpoint
from bridge.kafka.report_formats import CutReport, MirrorReport, VerifyReport
from bridge.lsn import format_lsn

# A running mirror reports every few seconds.
_SILENCE_SECONDS = 60


def describe_mirror(report: MirrorReport, checkpoint: Checkpoint | None) -> dict[str, Any]:
    """Its times are in seconds since 1970."""
    now = time.time()
    has_all = checkpoint is not None and checkpoint.sequence == report.sequence

    def age(moment: float | None, is_current: bool) -> float | None:
        return 0 if is_current else None if moment is None else round(max(now - moment, 0), 3)

    return {
        "reported_at": report.at,
        "running": report.phase == "mirroring" and now - report.at < _SILENCE_SECONDS,
        "stopped": report.phase == "stopped",
        "lag_seconds": age(report.current_as_of, has_all),
        "complete_cut_age_seconds": age(report.complete_as_of, has_all and not report.incomplete_count),
        "cut": report.last_complete and report.last_complete.cut,
        "cuts": [_describe_cut(cut) for cut in report.cuts],
        "incomplete_count": report.incomplete_count,
        "set_aside_count": report.set_aside_count,
        "set_aside": list(report.set_aside),
    }


def _describe_cut(cut: CutReport) -> dict[str, Any]:
    return {
        "cut": cut.cut,
        "names": list(cut.names),
        "made_at": cut.made_at,
        "as_of": cut.commit_time,
        "lsn": format_lsn(cut.end_lsn),
        "complete": cut.complete,
    }


def describe_verify(report: VerifyReport) -> dict[str, Any]:
    return {
        "at": report.at,
        "tables": report.compared,
        "equal": report.equal,
        "others": [one.model_dump() for one in report.tables if one.verdict != "equal"],
    }


def lake_problems(mirror: dict[str, Any] | None, verify: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Takes what the two functions above give."""
    problems = []
    if mirror and mirror["set_aside_count"]:
        problems.append(
            {
                "level": "failed",
                "title": f"The mirror skips {mirror['set_aside_count']:,} table(s)",
                "cause": f"They wait for a snapshot: {', '.join(mirror['set_aside'])}.",
                "remedy": "The mirror's log has the cause, and the command that fills them again.",
            }
        )
    if mirror and not (mirror["running"] or mirror["stopped"]):
        problems.append(
            {
                "level": "warning",
                "title": "The mirror is silent",
                "cause": "It has failed, was killed, or cannot reach Kafka.",
                "remedy": "Its log ends with the cause. Started again, it goes on from its last cut.",
                "at": mirror["reported_at"],
            }
        )
    if verify and any(one["verdict"] == "differs" for one in verify["others"]):
        problems.append(
            {
                "level": "failed",
                "title": "The lake differs from PostgreSQL",
                "remedy": "The output of that run of verify lists the rows.",
                "at": verify["at"],
            }
        )
    return problems
