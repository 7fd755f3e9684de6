"""The embedded schema registry as a process."""

import json
import os
import socket
import sys
from pathlib import Path

import bridge
from bridge.local.stack.process import HOST, Server, write_private


class RegistryServer(Server):
    """Runs the embedded schema registry.

    `tls` is a certificate and its key; with `client_ca`, clients need a certificate too.
    With `basic_auth` (user, password) or `bearer_token`, every request must carry one of them.
    """

    title = "The schema registry"

    def __init__(
        self,
        folder: Path,
        *,
        tls: tuple[Path, Path] | None = None,
        client_ca: Path | None = None,
        basic_auth: tuple[str, str] | None = None,
        bearer_token: str | None = None,
    ) -> None:
        super().__init__(folder)
        self.tls = tls
        self.client_ca = client_ca
        self.basic_auth = basic_auth
        self.bearer_token = bearer_token

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{HOST}:{self.port}"

    def _launch(self) -> None:
        options = {
            "host": HOST,
            "port": self.port,
            "journal": self.folder / "schemas.jsonl",
            "tls": self.tls,
            "client_ca": self.client_ca,
            "basic_auth": self.basic_auth,
            "bearer_token": self.bearer_token,
        }
        file = self.folder / "options.json"
        write_private(file, json.dumps(options, default=os.path.abspath))
        # The child must find this very package, even in a checkout that is not installed.
        search_path = [str(Path(bridge.__file__).parent.parent), os.environ.get("PYTHONPATH")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
        self._spawn([sys.executable, "-m", "bridge.local.stack.registry", file], env=environment)

    def _is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0
