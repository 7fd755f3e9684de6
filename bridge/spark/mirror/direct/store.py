"""Reaches a table's files from Python, in a folder or on S3, with the settings that Iceberg's own client has."""

import functools
import os
import posixpath
import re
from collections.abc import Mapping

import pyarrow as pa
from pyarrow import fs

from bridge.spark.mirror.direct.jobs import Unsuited

_SCHEME = re.compile(r"(?P<s3>s3[an]?://)|file:(//)?(?=/[^/])|(?=/)")
# Any other of these settings, such as encryption, tags or a role to assume, would be silently ignored.
_ABOUT_S3 = re.compile(r"s3\.|client\.|http-client\.proxy")
_HONOURED = re.compile(
    r"s3\.(endpoint|region|access-key-id|secret-access-key|session-token.*|path-style-access)"
    r"|client\.(region|refresh-credentials-.*)|s3\.(retry|delete|multipart|signer|staging)\b.*"
)


class Store:
    def __init__(self, location: str, properties: Mapping[str, str]) -> None:
        self._is_s3 = bool(_scheme(location)["s3"])
        if not self._is_s3:
            self._files = fs.LocalFileSystem()
            return
        own = {name: value for name, value in properties.items() if _ABOUT_S3.match(name)}
        for name, value in own.items():
            if value != "false" and not _HONOURED.fullmatch(name):
                raise Unsuited(f"its catalog sets {name}")
        self._files = _s3(tuple(sorted(own.items())))

    def exists(self, location: str) -> bool:
        return bool(self._files.get_file_info(self._path(location)).is_file)

    def open(self, location: str) -> pa.NativeFile:
        return self._files.open_input_file(self._path(location))

    def read(self, location: str) -> bytes:
        with self.open(location) as file:
            return bytes(file.read())

    def write(self, location: str, content: pa.Buffer) -> None:
        path = self._path(location)
        if not self._is_s3:
            self._files.create_dir(posixpath.dirname(path))
        with self._files.open_output_stream(path, compression=None) as file:
            file.write(content)

    def _path(self, location: str) -> str:
        scheme = _scheme(location)
        if bool(scheme["s3"]) != self._is_s3:
            raise Unsuited("its files are in several stores")
        return location[scheme.end() :]


def _scheme(location: str) -> re.Match[str]:
    if found := _SCHEME.match(location):
        return found
    raise Unsuited("its files are neither in a folder nor on S3")


@functools.lru_cache(maxsize=16)
def _s3(pairs: tuple[tuple[str, str], ...]) -> fs.FileSystem:
    given = dict(pairs)
    endpoint = (
        given.get("s3.endpoint")
        or os.environ.get("AWS_ENDPOINT_URL_S3")
        or os.environ.get("AWS_ENDPOINT_URL")
    )
    return fs.S3FileSystem(
        access_key=given.get("s3.access-key-id"),
        secret_key=given.get("s3.secret-access-key"),
        session_token=given.get("s3.session-token"),
        region=given.get("client.region") or given.get("s3.region") or os.environ.get("AWS_REGION"),
        endpoint_override=endpoint,
        force_virtual_addressing=bool(endpoint) and given.get("s3.path-style-access", "").lower() != "true",
        # One request for a small file, and not the three of a multipart upload.
        allow_delayed_open=True,
    )
