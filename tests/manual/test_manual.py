"""The manual's links lead somewhere, and its commands exist and work."""

import re
import shlex

import pytest
import typer

from bridge.cli.app import app
from tests.support.bridge import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def shown_commands(page):
    """The arguments of each `walbridge` line in the page's shell blocks."""
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text().replace("\\\n", " "), re.DOTALL)
    lines = (line.removeprefix("$ ") for block in blocks for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("walbridge ")]


def mentioned_commands(page):
    """The same for commands within sentences and tables, where optional flags are in brackets."""
    quoted = re.findall(r"`walbridge (?!could not)([^`]+)`", page.read_text())  # That one is a log's text.
    return [re.findall(r"[^][ \n]+", words) for words in quoted]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_flags_exist(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target
    for arguments in shown_commands(page) + mentioned_commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
            command = command.commands[arguments.pop(0)]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        # `stack psql` hands the flags that it does not know to psql.
        if not command.context_settings.get("ignore_unknown_options"):
            assert {word for word in arguments if word.startswith("-")} <= flags


def test_no_page_holds_a_merge_conflict():
    assert [page.name for page in PAGES if re.search(r"^(<{7}|>{7}) ", page.read_text(), re.MULTILINE)] == []


def test_the_first_page_leads_to_every_other():
    first = ROOT / "docs/README.md"
    linked = {first.parent / path for path in re.findall(r"\]\(([^)#]+)", first.read_text())}
    assert set(first.parent.rglob("*.md")) - linked == {first}


def test_every_command_is_listed():
    listed = re.findall(r"^\| `([a-z-]+)", (ROOT / "docs/reference/commands.md").read_text(), re.MULTILINE)
    assert set(listed) == set(typer.main.get_command(app).commands)


def test_a_bridges_life_as_the_commands_page_shows_it(make_bridge):
    bridge = make_bridge()
    bridge.sql("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (500)")
    printed = {
        arguments[0]: bridge.cli(*arguments).stdout
        for arguments in shown_commands(ROOT / "docs/reference/commands.md")
    }
    assert printed["tail"].count("public.orders read") == 2
    assert "complete again" in printed["rebuild"]
    assert [change["op"] for change in bridge.changes("orders")] == ["r", "r", "t", "r", "r"]
    assert bridge.status()["slot"] is None
