"""The programs that check the deployment files. Each installs itself into the cache, without root."""

import os
import shutil
import subprocess
from pathlib import Path

from bridge.local.downloads.cache import cache_folder, fill_once
from bridge.local.stack import debian
from tests.support.stack import conda_program

ROOT = Path(__file__).parents[2]
_PACKAGES = {
    "helm": "kubernetes-helm=4.2.0",
    "kube-apiserver": "kubernetes-server=1.34.3",
    "etcd": "etcd=3.4.16",
    "docker-compose": "docker-compose=5.5.1",
}


def program(name: str) -> Path:
    return conda_program(name, _PACKAGES[name])


def promtool() -> Path:
    """conda-forge's Prometheus lacks it, so it is the user's own, or else the distribution's."""
    if installed := shutil.which("promtool"):
        return Path(installed)
    assert debian.is_available(), "These tests need Prometheus's promtool on the PATH."
    return fill_once(cache_folder() / "promtool", _unpack_promtool) / "usr" / "bin" / "promtool"


def _unpack_promtool(root: Path) -> None:
    with debian.private_apt(root.parent) as (apt, scratch):
        # Later releases of Debian and Ubuntu give it a package of its own.
        separate = "promtool" in apt("apt-cache", "pkgnames", "promtool").split()
        apt("apt-get", "download", "promtool" if separate else "prometheus")
        run("dpkg-deb", "--extract", next(scratch.glob("*.deb")), root)


def attempt(*command: str | Path, stdin: str = "", **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, input=stdin, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )


def run(*command: str | Path, stdin: str = "", **environment: str) -> str:
    done = attempt(*command, stdin=stdin, **environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
