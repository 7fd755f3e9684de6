"""The text of an imported configuration, of its hook, and of the report."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import tomli_w
from pydantic import BaseModel

from bridge.config.connector.settings import Report, shown
from bridge.config.connector.translate import Translation
from bridge.config.fields import is_secret_name
from bridge.config.keys import sections
from bridge.config.model import Config

HOOK_FUNCTION = "transform"
_HEADING = """\
# Imported from a Debezium connector. Check it with `walbridge doctor`.
# Every key is in docs/reference/configuration.md, and docs/guides/debezium.md has the steps of a handover.
"""
_COMMENTS = {
    "publication": "The connector's, which a handover needs. The bridge never alters it.",
    "partitions": "For the topics that the bridge creates.",
    "repair": "A new column's default or a dropped partition has the whole table published again. false only marks it.",
    "table": "`isolate` and `dead_letter` keep one table or row from stopping the others. `stop` stops the bridge.",
}
# Written even at their defaults, because a reader looks for them.
_ALWAYS = ("encoding", "mode", "partitions", "tables", "deletes", "repair", "table", "record")
_HOOK = '''\
"""Does the work of the connector's settings that have no counterpart. docs/guides/hooks.md is the guide."""

from bridge.hooks import Change, Result


def {function}(change: Change) -> Result:
{comments}
    #
    # Replace the line below: `return change` publishes the change as it is, and `return None` drops it.
    raise NotImplementedError("this hook has not been filled in yet")
'''


def config_text(config: dict[str, Any], report: Report) -> str:
    to_do = [f"# To do: {_printable(name)}: {_printable(text)}\n" for name, text in report.to_do.items()]
    return _HEADING + "".join(to_do) + "\n" + "".join(_lines(config, Config, ""))


def _lines(values: dict[str, Any], model: type[BaseModel], path: str) -> Iterator[str]:
    inner = {**sections(model), **({"outputs": sections()["format"]} if model is Config else {})}
    for key, value in values.items():
        field = model.model_fields.get(key)
        is_empty = value in ([], {}) or (value == "" and not key.endswith("_prefix"))
        if key in inner or is_empty or (field and value == field.default and key not in _ALWAYS):
            continue
        if key in _COMMENTS:
            yield f"# {_COMMENTS[key]}\n"
        yield f"{key} = {_toml(value)}\n"
    for key in filter(inner.__contains__, values):
        is_list = isinstance(values[key], list)
        for table in values[key] if is_list else [values[key]]:
            if lines := list(_lines(table, inner[key], f"{path}{key}.")):
                yield from (f"\n[[{key}]]\n" if is_list else f"\n[{path}{key}]\n", *lines)


def _toml(value: object) -> str:
    """Short lists and tables stay on one line."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        items = [_toml(item) for item in value]
        line = f"[{', '.join(items)}]"
        return line if len(line) <= 90 else "[\n" + "".join(f"    {item},\n" for item in items) + "]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").rstrip("\n")


def hook_text(translation: Translation) -> str:
    lines = []
    for name, why in translation.report.refused.items():
        lines += textwrap.wrap(_printable(f"{shown(name)}: {why}"), 104, subsequent_indent="  ")
        own = translation.transforms.get(name)
        for key in own.names() if own else ():
            value = own.raw(key) if own else ""
            is_hidden = is_secret_name(key) or re.search(
                r"(?i)pass|secret|salt|key$|auth|jaas|://\S*@", f"{key}\n{value}", re.M
            )
            lines.append(_printable(f"    {key} = {'(not copied)' if is_hidden else value}"))
    return _HOOK.format(function=HOOK_FUNCTION, comments="\n".join(f"    # {line}" for line in lines))


def refusals(report: Report) -> str:
    return "\n".join(_printable(f"  {shown(name)}: {why}") for name, why in report.refused.items())


def report_text(report: Report) -> str:
    needless: dict[str, str] = {}
    for why in dict.fromkeys(report.needless.values()):
        needless[", ".join(shown(name) for name, its in report.needless.items() if its == why)] = why
    parts = {
        "Left to the hook": {shown(name): why for name, why in report.refused.items()},
        "Assumed": report.assumed,
        "No longer needed": needless,
        "To do or to check": report.to_do,
    }
    return "\n".join(
        f"\n{title}:\n" + "\n".join(_printable(f"  {name}: {text}") for name, text in entries.items())
        for title, entries in parts.items()
        if entries
    )


def _printable(text: str) -> str:
    """A line break would end a comment, and what follows it would be read as code."""
    return "".join(character if character.isprintable() else " " for character in text)
