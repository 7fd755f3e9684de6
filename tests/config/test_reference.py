"""docs/reference/configuration.md says what the code does."""

import re
import subprocess
import sys
from pathlib import Path

from bridge.config import load_config
from bridge.config.keys import sections

ROOT = Path(__file__).parents[2]


def test_the_page_is_current():
    done = subprocess.run([sys.executable, ROOT / "scripts/config-reference", "--check"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_every_key_is_described():
    fields = {
        f"{name}.{key}": field
        for name, kind in sections().items()
        for key, field in kind.model_fields.items()
    }
    assert [key for key, field in fields.items() if not field.description] == []


def test_the_examples_load_and_each_variable_changes_something(tmp_path):
    page = (ROOT / "docs/reference/configuration.md").read_text(encoding="utf-8")
    file = tmp_path / "walbridge.toml"
    file.write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1].replace('"shop"', '"other"'))
    variables = re.findall(r"^\| `(WALBRIDGE_\w+)=(.*?)` \|", page, re.MULTILINE)
    assert len(variables) == 5
    for name, value in variables:
        assert load_config(file, {name: value}) != load_config(file, {}), name
