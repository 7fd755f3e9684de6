"""docs/reference/types.md says what the code does."""

import subprocess
import sys
from pathlib import Path


def test_the_page_is_current():
    script = Path(__file__).parents[2] / "scripts/types-reference"
    done = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
