"""A real PgBouncer in front of a test server."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bridge.errors import SetupError
from bridge.local.downloads.cache import fill_once, say
from bridge.local.stack import debian
from bridge.local.stack.account import server_account, server_cache
from bridge.local.stack.process import HOST, Server


def find_pgbouncer():
    """The program, and the folders of its libraries. conda-forge has none, so it comes from the path or from apt."""
    if installed := shutil.which("pgbouncer"):
        return Path(installed), []
    if not debian.is_available():
        raise SetupError(
            "These tests need PgBouncer, and this system has no apt.", "Put pgbouncer on the path."
        )
    root = fill_once(server_cache() / "pgbouncer", _unpack)
    return root / "usr/sbin/pgbouncer", [*root.glob("usr/lib/*-linux-*"), *root.glob("lib/*-linux-*")]


def _unpack(root):
    say("Fetching PgBouncer with apt, into the cache (nothing is installed)")
    with debian.private_apt(root.parent) as (apt, scratch):
        plan = apt("apt-get", "install", "--simulate", "--no-install-recommends", "pgbouncer")
        libraries = re.findall(r"^Inst (lib(?!c6|.*perl)\S+)", plan, re.MULTILINE)
        apt("apt-get", "download", "pgbouncer", *libraries)
        for archive in scratch.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, root], check=True)


class PgBouncer(Server):
    """Pools the one login in `dsn`. `settings` are those of its ini file."""

    title = "PgBouncer"

    def __init__(self, folder, dsn, **settings):
        super().__init__(folder)
        self._behind, self._settings = dsn, settings

    @property
    def dsn(self):
        return make_conninfo(self._behind, host=HOST, port=self.port)

    @property
    def version(self):
        return tuple(map(int, re.search(r"process up: PgBouncer (\d+)\.(\d+)", self._output()).groups()))

    def _launch(self):
        login = conninfo_to_dict(self._behind)
        settings = {"listen_addr": HOST, "listen_port": self.port, "unix_socket_dir": "", "auth_type": "any"}
        server = " ".join(f"{key}={login[key]}" for key in ("host", "port", "dbname", "user", "password"))
        lines = [f"{key} = {value}" for key, value in (settings | self._settings).items()]
        file = self.folder / "pgbouncer.ini"
        file.write_text(
            "\n".join(["[databases]", f"{login['dbname']} = {server}", "[pgbouncer]", *lines, ""])
        )
        program, libraries = find_pgbouncer()
        # It refuses to run as root, and reads its file before it changes user.
        user = [] if server_account().is_ours else ["--user", "nobody"]
        environment = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}
        self._spawn([program, *user, file], env=environment)

    def _is_ready(self):
        return "process up" in self._output()

    def stop(self):
        # From 1.23, SIGTERM waits for the clients to leave.
        self.kill()
