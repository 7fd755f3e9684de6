"""Finds the messages in the source that hold SQL or a command, and the words by which tests name them."""

import ast
import re
from pathlib import Path
from typing import NamedTuple

_VERB = r"(?:ALTER|CREATE|DROP|GRANT|REVOKE|SELECT|REINDEX|VACUUM)"
# `status` and `doctor` change nothing, so there is nothing to try but their spelling.
_COMMAND = re.compile(
    r"`walbridge (?!status|doctor)|\b(?:pip|apt) install |\bkafka-\w+ --|\bchmod \d|\bcurl |\bWALBRIDGE_\w+="
)
# A whole statement that stands alone, or a statement in a sentence. What the bridge runs itself is neither.
_SQL = re.compile(rf"^{_VERB} [^;]*;$|^(?:[A-Z]?[a-z]+|{{}}),? .*\b{_VERB} (?!on\b)[A-Za-z{{]")
# These calls take descriptions of options and keys.
_NOT_MESSAGES = {"Option", "Argument", "Field"}


class Message(NamedTuple):
    place: str
    # The strings of one statement in the source, with {} where values go.
    parts: tuple[str, ...]

    @property
    def text(self) -> str:
        return "\n".join(self.parts)

    @property
    def has_steps(self) -> bool:
        return any(_COMMAND.search(part) or _SQL.search(part) for part in self.parts)


def all_messages(package: Path) -> list[Message]:
    return [
        Message(f"{file.relative_to(package.parent)}:{unit.lineno}", texts)
        for file in sorted(package.rglob("*.py"))
        for unit in _units(ast.parse(file.read_text(encoding="utf-8")))
        if (texts := tuple(_texts(unit)))
    ]


def words_in_tests(tests: Path) -> set[str]:
    return {
        argument.value
        for file in tests.rglob("*.py")
        if "Hint(" in (source := file.read_text(encoding="utf-8"))
        for call in ast.walk(ast.parse(source))
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "Hint"
        for argument in call.args
        if isinstance(argument, ast.Constant)
    }


def unnamed(messages: list[Message], all_words) -> list[Message]:
    """Words that fit several different messages name none, so a new message cannot pass on an old one's test."""
    fits = [{message.text for message in messages if words in message.text} for words in all_words]
    return [message for message in messages if {message.text} not in fits]


def _units(node):
    """Simple statements, but each entry of a dictionary of messages by itself. Docstrings are left out."""
    for child in ast.iter_child_nodes(node):
        value = getattr(child, "value", None)
        if isinstance(child, ast.Assign | ast.AnnAssign) and isinstance(value, ast.Dict):
            yield from value.values
        elif hasattr(child, "body") or isinstance(child, ast.Match):
            yield from _units(child)
        elif isinstance(child, ast.stmt) and not (
            isinstance(child, ast.Expr) and isinstance(value, ast.Constant)
        ):
            yield child


def _texts(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _NOT_MESSAGES):
        for child in ast.iter_child_nodes(node):
            yield from _texts(child)
