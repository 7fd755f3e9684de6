"""A private authority and the certificates, good and bad, that the tests need."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

from bridge.local.stack.process import HOST, write_private

KEY_PASSWORD = "secret-of-the-key"


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path
    locked_key: Path
    # The key and then the certificate, as Kafka's PEM key store wants them.
    both: Path


class Certificates:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        ours, theirs = trustme.CA(), trustme.CA()
        self.authority = self._write("ca.pem", ours.cert_pem.bytes())
        self.other_authority = self._write("other-ca.pem", theirs.cert_pem.bytes())
        yesterday = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
        self.servers = {
            "valid": self._save("valid", ours.issue_cert(HOST)),
            "expired": self._save("expired", ours.issue_cert(HOST, not_after=yesterday)),
            "mismatched": self._save("mismatched", ours.issue_cert("elsewhere.invalid")),
        }
        self.client = self._save("client", ours.issue_cert("client.invalid", common_name="walbridge"))
        self.expired_client = self._save(
            "old", ours.issue_cert("client.invalid", common_name="walbridge", not_after=yesterday)
        )

    def _save(self, name: str, issued: trustme.LeafCert) -> Identity:
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
        plain = key.private_bytes(*pkcs8, serialization.NoEncryption())
        locked = key.private_bytes(*pkcs8, serialization.BestAvailableEncryption(KEY_PASSWORD.encode()))
        cert = issued.cert_chain_pems[0].bytes()
        return Identity(
            self._write(f"{name}.crt", cert),
            self._write(f"{name}.key", plain),
            self._write(f"{name}.locked.key", locked),
            self._write(f"{name}.pem", plain + cert),
        )

    def _write(self, name: str, content: bytes) -> Path:
        write_private(self._folder / name, content.decode())
        return self._folder / name
