"""Made-up AWS credentials, and what lets a real PostgreSQL and a real broker check the tokens signed with them."""

import contextlib
import hashlib
import hmac
import os
import socketserver
import subprocess
import threading
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import pytest

from bridge.credentials import aws
from bridge.local import downloads
from bridge.local.downloads.maven import Jar, fetch_jars

REGION = "eu-west-1"
ACCESS_KEY = "walbridge"  # The broker takes it for the user's name.
SECRET_KEY = "secret-of-aws"
# Eclipse's compiler, because the tests need only a Java runtime.
_COMPILER = Jar(
    "org.eclipse.jdt:ecj:3.38.0", "97c566b120009c203a2fc8b291f4a9adbc171cf1ccb70f06f6b4e1828c00ce8e"
)


def use_made_up_credentials(monkeypatch: pytest.MonkeyPatch, **changed: str) -> None:
    """Also hides any real ones, and turns the look-up of an instance's role off."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
        **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"], os.devnull),
    }
    for name, value in (variables | changed).items():
        if value:
            monkeypatch.setenv(name, value)
    aws._session_of_period.cache_clear()


def compile_msk_token_checker(folder: Path) -> Path:
    [compiler] = fetch_jars("the tests", [_COMPILER])
    [clients] = [jar for jar in downloads.fetch("kafka") if jar.name.startswith("kafka-clients-")]
    source = Path(__file__).with_name("MskTokenChecker.java")
    java = [downloads.find_java(), "-XX:TieredStopAtLevel=1", "-jar", compiler]
    subprocess.run([*java, "-17", "-proc:none", "-nowarn", "-cp", clients, "-d", folder, source], check=True)
    return folder


def is_rds_token(token: str, endpoint: str, user: str, region: str = REGION) -> bool:
    """Signature Version 4, worked out again without AWS's code."""
    query = dict(pair.partition("=")[::2] for pair in token.removeprefix(f"{endpoint}/?").split("&"))
    signature, date = query.pop("X-Amz-Signature", None), query.get("X-Amz-Date", "")
    query |= {"Action": "connect", "DBUser": user}
    scope = f"{date[:8]}/{region}/rds-db/aws4_request"
    ordered = "&".join(map("=".join, sorted(query.items())))
    request = "\n".join(["GET", "/", ordered, f"host:{endpoint}\n", "host", hashlib.sha256().hexdigest()])
    text = "\n".join(["AWS4-HMAC-SHA256", date, scope, hashlib.sha256(request.encode()).hexdigest()])
    key = f"AWS4{SECRET_KEY}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature and time.time() < _signed_at(token) + int(query["X-Amz-Expires"])


def _signed_at(token: str) -> float:
    return datetime.fromisoformat(token.partition("X-Amz-Date=")[2][:16]).timestamp()


class RdsTokenChecker(socketserver.ThreadingTCPServer):
    """RDS hands a login's password to PAM. Here PostgreSQL hands it to this server, in an LDAP bind."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Bind)
        self.port = self.server_address[1]
        self.endpoint = ""
        self._oldest = 0.0

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        with self:
            yield
            self.shutdown()

    def expire_tokens(self) -> None:
        """Tokens are dated to the second, so this waits for the next one."""
        oldest = int(time.time()) + 1
        time.sleep(oldest - time.time())
        self._oldest = oldest

    def is_fresh(self, token: str) -> bool:
        return _signed_at(token) >= self._oldest

    def accepts(self, user: str, token: str) -> bool:
        return is_rds_token(token, self.endpoint, user) and self.is_fresh(token)


class _Bind(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        _length(self.rfile)
        message_id = self.rfile.read(_length(self.rfile))
        _length(self.rfile)
        _version, name, password = (self.rfile.read(_length(self.rfile)).decode() for _ in range(3))
        result = 0 if self.server.accepts(name.removeprefix("cn="), password) else 49
        self.wfile.write(b"\x30\x0c\x02\x01%b\x61\x07\x0a\x01%c\x04\x00\x04\x00" % (message_id, result))


def _length(stream: BinaryIO) -> int:
    """Reads the tag and the length that start an element of BER."""
    _tag, first = stream.read(2)
    return first if first < 0x80 else int.from_bytes(stream.read(first - 0x80))
