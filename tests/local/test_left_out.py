"""The bridge without the packages that its image leaves out."""

import re
import subprocess
import sys
from pathlib import Path

from bridge.local.downloads.packages import LOCAL_ONLY

ROOT = Path(__file__).parents[2]
# None in sys.modules makes an import fail, as if the package were not installed.
WITHOUT_THEM = f"import sys; sys.modules.update(dict.fromkeys({[*LOCAL_ONLY, 'requests', 'pyspark']}))\n"
SCRIPT = """
import importlib, pathlib
from bridge.cli.app import main
from bridge.errors import SetupError
from bridge.local.downloads import conda, fetch

for file in sorted(pathlib.Path("bridge").rglob("*.py")):
    name = ".".join(file.with_suffix("").parts).removesuffix(".__init__")
    if not name.startswith(("bridge.local.", "bridge.spark", "bridge.__main__")):
        importlib.import_module(name)
for download in (lambda: fetch("kafka"), lambda: conda.environment(["openjdk"])):
    try:
        download()
    except SetupError as error:
        print(error.cause)
main()
"""


def test_the_bridge_imports_none_of_them_and_the_stack_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("WALBRIDGE_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-c", WITHOUT_THEM + SCRIPT, "stack", "up", "--dir", tmp_path / "stack"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stderr.startswith("error: The local stack needs psutil and avro"), done.stderr
    assert "pip install avro pooch psutil py-rattler" in done.stderr
    assert re.findall(r"needs (\S+),", done.stdout) == ["pooch", "py-rattler"]


def test_the_bridges_image_leaves_out_just_these():
    stage = (ROOT / "Dockerfile").read_text().partition("AS build-bridge")[2]
    assert set(re.search("uninstall --yes (.*)", stage)[1].split()) == {*LOCAL_ONLY.values(), "requests"}
