"""What `walbridge import` does: reads, translates, checks the result, and writes it."""

import re
import shlex
from pathlib import Path
from typing import Any

from bridge.config.connector import writing
from bridge.config.connector.files import read_connector, read_worker
from bridge.config.connector.translate import translate
from bridge.config.keys import secret_forms
from bridge.config.load import validated
from bridge.errors import BridgeError, ConfigError


def import_connector(source: Path, target: Path, worker: Path | None = None, *, partial: bool = False) -> str:
    """Returns what to tell the user. Writes nothing unless it succeeds."""
    connector = read_connector(source)
    translation = translate(connector.settings, read_worker(worker) if worker else connector.worker)
    config, report = translation.sections, translation.report
    if report.refused and not partial:
        raise BridgeError(
            f"These settings of {source} would change records, and have no counterpart:\n{writing.refusals(report)}",
            "Nothing was written. With --partial, the rest is written, with a Python hook to fill in.",
        )
    files = {}
    if report.refused:
        module = re.sub(r"\W", "_", f"{target.stem}_hooks", flags=re.ASCII)
        files[target.with_name(f"{module}.py")] = writing.hook_text(translation)
        for output in (config["format"], *config["outputs"]):
            output["transform"] = f"{module}:{writing.HOOK_FUNCTION}"
        # An unfinished hook would otherwise turn every row into a dead letter.
        config["errors"] = {"table": "stop", "record": "stop"}
        report.to_do[f"{module}.py"] = (
            'Fill it in. Then set errors.table = "isolate" and errors.record = "dead_letter".'
        )
    validated(_without_secrets(config), f"what {source} stands for")
    files = {target: writing.config_text(config, report)} | files
    _write(files)
    option = f" -c {shlex.quote(str(target))}"
    steps = [f"\nNext: walbridge doctor{option}"]
    if translation.slot:
        steps.append(
            "To carry on from the connector with no new snapshot, stop it as docs/guides/debezium.md says. Then:\n"
            f"  walbridge init{option} --from-slot {shlex.quote(translation.slot)} --at POSITION"
        )
    return "\n".join([f"Wrote {' and '.join(map(str, files))}.", writing.report_text(report), *steps])


def _without_secrets(config: dict[str, Any]) -> dict[str, Any]:
    """Their files and variables need not exist where the import runs."""
    forms = {form for key in ("password", "sasl_password", "token") for form in secret_forms(key)}
    return {
        name: {key: value for key, value in section.items() if key not in forms}
        if isinstance(section, dict)
        else section
        for name, section in config.items()
        if section
    }


def _write(files: dict[Path, str]) -> None:
    written: list[Path] = []
    for file, text in files.items():
        try:
            with file.open("x", encoding="utf-8") as stream:
                written.append(file)
                stream.write(text)
        except OSError as error:
            for each in written:
                each.unlink()
            exists = isinstance(error, FileExistsError)
            cause = f"{file} already exists." if exists else f"Cannot write {file}: {error.strerror}."
            raise ConfigError(cause, "Name another file with -c.") from None
