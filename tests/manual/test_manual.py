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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), target
    for arguments in shown_commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        assert {word for word in arguments if word.startswith("-")} <= flags


def test_a_bridges_life_as_the_operations_page_shows_it(make_bridge):
    bridge = make_bridge()
    bridge.sql("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (500)")
    printed = {
        arguments[0]: bridge.cli(*arguments).stdout
        for arguments in shown_commands(ROOT / "docs/guides/operations.md")
    }
    assert printed["tail"].count("public.orders read") == 2
    assert "complete again" in printed["rebuild"]
    assert [change["op"] for change in bridge.changes("orders")] == ["r", "r", "t", "r", "r"]
    assert bridge.status()["slot"] is None
