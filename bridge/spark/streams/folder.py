"""A folder of a checkpoint, on any file system that Spark can keep checkpoints on."""

import os
from typing import Any, TypeAlias

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from bridge.errors import ConfigError, SetupError
from bridge.spark.session import jvm

Location: TypeAlias = str | os.PathLike[str]


class Folder:
    """Reaches its files through Hadoop, with the session's settings and credentials."""

    def __init__(self, spark: SparkSession, checkpoint: Location, name: str) -> None:
        if not os.fspath(checkpoint):
            raise ConfigError("`checkpoint` is empty.", "Give a folder, or a URL such as s3a://bucket/job.")
        self._java = jvm(spark)
        self._path = self._java.org.apache.hadoop.fs.Path
        try:
            given = self._path(os.fspath(checkpoint), name)
            self._files = given.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
            self._root = self._files.makeQualified(given)
            problem = None if self._files.mkdirs(self._root) else "the folder cannot be made"
        except Py4JJavaError as error:
            problem = str(error.java_exception.toString())
        if problem:
            raise SetupError(
                f"Cannot keep a checkpoint in {checkpoint}: {problem}.", "Check the path and its permissions."
            )

    def location(self, name: str) -> str:
        return str(self._file(name).toString())

    def names(self) -> list[str]:
        return [status.getPath().getName() for status in self._files.listStatus(self._root)]

    def touch(self, name: str) -> None:
        self._files.create(self._file(name), True).close()

    def delete(self, name: str) -> None:
        self._files.delete(self._file(name), True)

    def read(self, name: str) -> bytes | None:
        if not self._files.exists(self._file(name)):
            return None
        stream = self._files.open(self._file(name))
        try:
            return bytes(self._java.org.apache.commons.io.IOUtils.toByteArray(stream))
        finally:
            stream.close()

    def write(self, name: str, content: bytes) -> None:
        """The file is whole or absent, whenever the process dies."""
        partial = self._file(f"{name}.partial")
        stream = self._files.create(partial, True)
        try:
            stream.write(bytearray(content))
        finally:
            stream.close()
        self.delete(name)
        if not self._files.rename(partial, self._file(name)):
            raise SetupError(f"Cannot write {self.location(name)}.", "Check the path and its permissions.")

    def _file(self, name: str) -> Any:
        return self._path(self._root, name)
