"""A real Kubernetes API server. It has no kubelet, so objects are validated and no pod runs."""

import contextlib
import json
import secrets
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path

import httpx
import trustme

from bridge.local.stack.process import HOST, Server, free_port
from tests.deploy.tools import program


class Etcd(Server):
    title = "etcd"

    def _launch(self) -> None:
        client, peer = f"http://{HOST}:{self.port}", f"http://{HOST}:{free_port()}"
        options = {
            "data-dir": self.folder / "data",
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }
        self._spawn([program("etcd"), *(f"--{name}={value}" for name, value in options.items())])

    def _is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


class ApiServer(Server):
    title = "kube-apiserver"

    def __init__(self, folder: Path, etcd: Etcd) -> None:
        super().__init__(folder)
        self.kubeconfig = self.folder / "kubeconfig"
        self._etcd = etcd
        self._token = secrets.token_hex(16)
        self._authority = trustme.CA()
        trust = ssl.create_default_context(cadata=self._authority.cert_pem.bytes().decode())
        self.http = httpx.Client(
            base_url=f"https://{HOST}:{self.port}",
            verify=trust,
            headers={"Authorization": f"Bearer {self._token}"},
            timeout=60,
            trust_env=False,
        )

    def _launch(self) -> None:
        folder = self.folder
        certificate = self._authority.issue_cert(HOST)
        self._authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        (folder / "tokens.csv").write_text(f"{self._token},admin,1,system:masters\n")
        cluster = {"server": str(self.http.base_url), "certificate-authority": str(folder / "ca.pem")}
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(kubeconfig))
        self.kubeconfig.chmod(0o600)
        options = {
            "etcd-servers": f"http://{HOST}:{self._etcd.port}",
            "bind-address": HOST,
            "advertise-address": HOST,
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/24",
            "tls-cert-file": folder / "cert.pem",
            "tls-private-key-file": folder / "key.pem",
            "token-auth-file": folder / "tokens.csv",
            "service-account-issuer": "walbridge-tests",
            "service-account-key-file": folder / "key.pem",
            "service-account-signing-key-file": folder / "key.pem",
        }
        self._spawn([program("kube-apiserver"), *(f"--{name}={value}" for name, value in options.items())])

    def _is_ready(self) -> bool:
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False


@contextlib.contextmanager
def api_server(folder: Path) -> Iterator[ApiServer]:
    with contextlib.ExitStack() as cleanup:
        etcd = Etcd(folder / "etcd")
        server = ApiServer(folder / "api", etcd)
        cleanup.callback(server.http.close)
        for each in (etcd, server):
            cleanup.callback(each.kill)
            each.start()
        yield server
