"""A PostgreSQL server that is ready for logical replication."""

import functools
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NoReturn

from bridge.errors import SetupError
from bridge.local.stack.account import server_account
from bridge.local.stack.postgres_binaries import Binaries, find_binaries
from bridge.local.stack.process import HOST, Server, write_private

SUPERUSER = "postgres"
_SETTINGS: dict[str, str | int] = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "wal_level": "logical",
    "max_connections": 300,
    "max_replication_slots": 100,
    "max_wal_senders": 100,
    "max_worker_processes": 100,  # pglogical takes one for each database
    "max_prepared_transactions": 20,
    "jit": "off",  # LLVM is not fetched
    "log_line_prefix": "%m [%p] %d ",
}
_STOP_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_STATUS_LINE = 7  # of postmaster.pid
# From PostgreSQL 15, DROP DATABASE waits for every process to acknowledge it, and the supervisor of
# pglogical 2.4.2 never does. So end the supervisor when it is waited for; the server starts another.
_WATCHDOG = r"""
PREPARE end_supervisor AS
SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
WHERE backend_type = 'pglogical supervisor'
  AND EXISTS (SELECT FROM pg_stat_get_activity(NULL) WHERE wait_event = 'ProcSignalBarrier');
EXECUTE end_supervisor \watch 0.25
"""


class PostgresServer(Server):
    """One PostgreSQL server. `settings` and `hba` (the text of pg_hba.conf) are applied at each start."""

    title = "PostgreSQL"

    def __init__(
        self,
        folder: Path,
        version: int | None = None,
        settings: Mapping[str, str | int] | None = None,
        *,
        hba: str | None = None,
        binaries: Binaries | None = None,
    ) -> None:
        super().__init__(folder)
        self.settings = dict(settings or {})
        self.hba = hba
        self._version = version
        self._given_binaries = binaries
        self._account = server_account()
        self._home = self.folder / "home"
        self._watchdog: subprocess.Popen[bytes] | None = None

    @functools.cached_property
    def binaries(self) -> Binaries:
        return self._given_binaries or find_binaries(self._version)

    @property
    def bin(self) -> Path:
        return self.binaries.bin

    @property
    def home(self) -> Path:
        """A folder that the server's user can reach: it holds `data`, and may hold certificates."""
        if not self._home.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._home.unlink(missing_ok=True)
            self._home.mkdir(mode=0o700)
            self._account.give(self._home)
        if not self._home.is_symlink() and not self._account.can_enter(self.folder):
            self._move_home_within_reach()
        return self._home.resolve()

    @property
    def data(self) -> Path:
        return self.home / "data"

    @property
    def password(self) -> str:
        return self._remembered("password", lambda: secrets.token_hex(12))

    @property
    def dsn(self) -> str:
        return f"host={HOST} port={self.port} user={SUPERUSER} password={self.password} dbname=postgres"

    def wait_ready(self) -> None:
        super().wait_ready()
        if self._child and not self._watchdog and self.binaries.has_pglogical:
            # psql exits by itself when the server goes away.
            self._watchdog = subprocess.Popen(
                [
                    self.bin / "psql",
                    "--no-psqlrc",
                    "--no-password",
                    "-f",
                    self.add_file("watch.sql", _WATCHDOG),
                ],
                cwd="/",
                env=self._client_environment() | {"PGAPPNAME": "stack watchdog"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def stop(self, mode: Literal["fast", "immediate"] = "fast") -> None:
        self._end(_STOP_SIGNALS[mode])

    def close(self) -> None:
        self.stop()
        if self._home.is_symlink():
            outside = self._home.resolve()
            self._home.unlink()
            if outside.exists():
                self._move(outside, self._home)
                outside.parent.rmdir()

    def add_file(self, name: str, text: str) -> Path:
        """Write a file that only the server can read, such as a TLS key."""
        path = self.home / name
        write_private(path, text)
        self._account.give(path)
        return path

    def run(self, program: str, *arguments: str | Path) -> str:
        """Run one of PostgreSQL's programs as the server's user. Clients connect to this server."""
        done = self._run(program, *arguments)
        if done.returncode:
            raise SetupError(f"{program} failed: {' '.join(done.stderr.split())[:400]}")
        return done.stdout

    def become_psql(self, arguments: Sequence[str]) -> NoReturn:
        """Replace this process with the server's own psql, logged in. It keeps the user's locale and files."""
        psql = str(self.bin / "psql")
        os.execve(psql, [psql, *arguments], self.binaries.environment | self._login())

    def copy_from(self, primary: "PostgresServer", *options: str) -> None:
        """Take the data from a base backup. Pass "--write-recovery-conf" to make a standby."""
        self._remembered("password", lambda: primary.password)
        self.run("pg_basebackup", f"--port={primary.port}", "-D", self.data, "-c", "fast", "-N", *options)

    def _run(self, program: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.bin / program, *arguments],
            cwd="/",
            env=self._client_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **self._account.process_options,
        )

    def _environment(self) -> dict[str, str]:
        return self.binaries.environment | {"HOME": str(self.home), "LC_ALL": "C"}

    def _client_environment(self) -> dict[str, str]:
        return self._environment() | self._login()

    def _login(self) -> dict[str, str]:
        return {"PGHOST": HOST, "PGPORT": str(self.port), "PGUSER": SUPERUSER, "PGPASSWORD": self.password}

    def _forget(self) -> None:
        super()._forget()
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.wait()
            self._watchdog = None

    def _launch(self) -> None:
        self._forget()
        if not self.data.exists():
            self._create_cluster()
        settings = self._default_settings() | self.settings | {"port": self.port}
        self.add_file("data/stack.conf", "".join(f"{k} = {_quoted(v)}\n" for k, v in settings.items()))
        if self.hba is not None:
            self.add_file("data/pg_hba.conf", self.hba)
        command: list[str | Path] = [self.bin / "postgres", "-D", self.data]
        self._spawn(command, env=self._environment(), **self._account.process_options)

    def _create_cluster(self) -> None:
        # Made under another name, so that an interrupted initdb is not mistaken for a cluster.
        draft = self.home / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        password_file = self.add_file("password", self.password)
        options = ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
        self.run("initdb", "-D", draft, "-U", SUPERUSER, "--pwfile", password_file, *options)
        password_file.unlink()
        with (draft / "postgresql.conf").open("a") as file:
            file.write("include 'stack.conf'\n")
        draft.rename(self.data)

    def _default_settings(self) -> dict[str, str | int]:
        settings = dict(_SETTINGS)
        if self.binaries.has_pglogical:
            settings["shared_preload_libraries"] = "pglogical"
            # Newer minor releases load only listed output plugins; older ones refuse the setting.
            if "output_plugin_libraries" in self._run("postgres", "--describe-config").stdout:
                settings["output_plugin_libraries"] = "pgoutput, test_decoding, pglogical_output"
        return settings

    def _is_ready(self) -> bool:
        try:
            lines = (self._home / "data" / "postmaster.pid").read_text().splitlines()
            return lines[0] == str(self.pid) and lines[_STATUS_LINE].strip() in ("ready", "standby")
        except (FileNotFoundError, IndexError):
            return False

    def _move_home_within_reach(self) -> None:
        """Keeps the data in a temporary folder until `close`, rather than open root's folders to the server."""
        for parent in (tempfile.gettempdir(), "/tmp"):
            if self._account.can_enter(Path(parent)):
                break
        outside = Path(tempfile.mkdtemp(prefix="walbridge-postgres-", dir=parent), "home")
        outside.parent.chmod(0o711)
        self._move(self._home, outside)
        self._home.symlink_to(outside)

    @staticmethod
    def _move(source: Path, target: Path) -> None:
        # Across file systems, mv keeps owners and shutil.move does not.
        subprocess.run(["mv", source, target], check=True)


def _quoted(value: str | int) -> str:
    return "'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"
