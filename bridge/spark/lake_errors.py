"""Names what went wrong with an Iceberg catalog or its object store, from a chain of Java exceptions."""

import re
from collections.abc import Sequence

from bridge.errors import BridgeError, LoginRefused, SetupError, Unavailable

# The class and the first line of each exception, outermost first.
Causes = Sequence[tuple[str, str]]

_ICEBERG = "org.apache.iceberg."
_AWS = "software.amazon.awssdk."
_SETTINGS = "in [mirror.catalog_properties]"
_MISSING_CLASS = re.compile(
    r"(?:ClassNotFoundException|NoClassDefFoundError): (?:Class )?([\w$]+[./][\w./$]*\w)"
)
_NETWORK = re.compile(r"^java\.net\.|Timeout|NoHttpResponse|ConnectionClosed|HttpHostConnect|TTransport")
_REFUSED_BY_STORE = re.compile(r"Status Code: 40[13]|Unable to load credentials|token has expired")


def explain_lake(causes: Causes) -> BridgeError | None:
    """None if the failure is not the lake's."""
    for explain in (_missing_class, _unknown_commit, _store, _rest, _jdbc, _hive):
        if found := explain(causes):
            return found
    return None


def _has(causes: Causes, *endings: str) -> bool:
    return any(kind.endswith(endings) for kind, _ in causes)


def _story(causes: Causes, prefix: str) -> str:
    """What the client said and, where that leaves it out, the root cause."""
    first = next(message for kind, message in reversed(causes) if kind.startswith(prefix))
    first = re.sub(r" \((Service|SDK Attempt).*", "", first).rstrip(".")[:300]
    return (
        first if causes[-1][0].startswith(prefix) or causes[-1][1] in first else f"{first}: {causes[-1][1]}"
    )


def _is_network(causes: Causes) -> bool:
    return any(_NETWORK.search(kind) for kind, _ in causes)


def _missing_class(causes: Causes) -> BridgeError | None:
    # Spark's own connectors have a remedy of their own.
    if any("DATA_SOURCE_NOT_FOUND" in message for _, message in causes):
        return None
    for kind, message in reversed(causes):
        what = None
        if found := _MISSING_CLASS.search(f"{kind}: {message}"):
            what = f"the Java class {found[1].replace('/', '.')}"
        elif found := re.search(r"No suitable driver found for (jdbc:\w+)", message):
            what = f"a JDBC driver for {found[1]}"
        elif found := re.search(r'No FileSystem for scheme:? "?(\w+)', message):
            what = f"a Hadoop file system for {found[1]}://"
        if what:
            return SetupError(
                f"Spark lacks {what}.",
                "Check its name, and add its jar to spark.jars in [mirror.spark], or to those of your own session.",
            )
    return None


def _unknown_commit(causes: Causes) -> BridgeError | None:
    if not _has(causes, "CommitStateUnknownException"):
        return None
    return Unavailable(
        f"The Iceberg catalog did not say whether it took a commit: {causes[-1][1]}",
        "Check the catalog. The mirror finds out before it writes again.",
    )


def _store(causes: Causes) -> BridgeError | None:
    """S3, and Glue, which shares its client."""
    said = [message for kind, message in causes if kind.startswith(_AWS)]
    if not said:
        return None
    story, whole = _story(causes, _AWS), " ".join(said)
    who = "AWS Glue" if any(".glue." in kind for kind, _ in causes) else "The object store"
    if _has(causes, "NoSuchBucketException"):
        return SetupError(f"The lake's bucket does not exist: {story}.", f"Check `warehouse` {_SETTINGS}.")
    if "Unable to load region" in whole or re.search(r"Status Code: 301|region '.*' is wrong", whole):
        return SetupError(
            "The lake's AWS region is not set, or is not the bucket's.", f"Set `client.region` {_SETTINGS}."
        )
    if _REFUSED_BY_STORE.search(whole) or _has(causes, "AccessDeniedException"):
        return LoginRefused(
            f"{who} refused the credentials: {story.partition(' from any of')[0]}.",
            f"Check `s3.access-key-id` and `s3.secret-access-key` {_SETTINGS}, or the role, and its policy.",
            "mirror",
        )
    if _is_network(causes) or re.search(r"Status Code: (429|5\d\d)", whole):
        return Unavailable(
            f"{who} gave no answer: {story}.", f"Check `s3.endpoint` {_SETTINGS}, and the network."
        )
    return SetupError(f"{who} failed: {story}.", f"Check `warehouse` and the `s3.` settings {_SETTINGS}.")


def _rest(causes: Causes) -> BridgeError | None:
    prefix = f"{_ICEBERG}exceptions."
    kinds = {kind.removeprefix(prefix) for kind, _ in causes if kind.startswith(prefix)}
    story = _story(causes, prefix) if kinds else ""
    if kinds & {"NotAuthorizedException", "ForbiddenException"} or re.search("invalid_(client|grant)", story):
        return LoginRefused(
            f"The Iceberg catalog refused the credentials: {story}.",
            f"Check `credential`, `token` or the `rest.` keys {_SETTINGS}, and what they are allowed to do.",
            "mirror",
        )
    if kinds & {"ServiceFailureException", "ServiceUnavailableException"} or (
        "RESTException" in kinds and (_is_network(causes) or re.search(r"code: (408|429|5\d\d)", story))
    ):
        return Unavailable(
            f"The Iceberg catalog gave no answer: {story}.",
            f"Check `uri` {_SETTINGS}, and that the catalog is up.",
        )
    if kinds & {"RESTException", "BadRequestException", "NoSuchWarehouseException"}:
        return SetupError(
            f"The Iceberg catalog refused a request: {story}.",
            f"Check `uri`, `warehouse` and `prefix` {_SETTINGS}.",
        )
    return None


def _jdbc(causes: Causes) -> BridgeError | None:
    if not _has(causes, "jdbc.UncheckedSQLException"):
        return None
    story = next(
        (text for kind, text in causes if "SQL" in kind and not kind.startswith(_ICEBERG)), causes[-1][1]
    )
    if re.search(r"password|authentication|Access denied|pg_hba", story, re.IGNORECASE):
        return LoginRefused(
            f"The catalog's database refused the login: {story}",
            f"Check `jdbc.user` and `jdbc.password` {_SETTINGS}.",
            "mirror",
        )
    if _is_network(causes) or re.search(
        r"timed out|I/O error|terminating connection|system is|is closed", story
    ):
        return Unavailable(
            f"The catalog's database gave no answer: {story}", f"Check `uri` {_SETTINGS}, and that it is up."
        )
    return SetupError(
        f"The catalog's database failed: {story}", f"Check `uri` {_SETTINGS}, and the role's rights."
    )


def _hive(causes: Causes) -> BridgeError | None:
    if any("in their respective positions" in message for _, message in causes):
        return SetupError(
            "The Hive metastore refused a change of columns, because it compares them by position.",
            "Set hive.metastore.disallow.incompatible.col.type.changes to false in the metastore.",
        )
    if any("Failed to connect to Hive Metastore" in message for _, message in causes):
        return Unavailable(
            f"The Hive metastore gave no answer: {causes[-1][1]}",
            f"Check `uri` {_SETTINGS}, and that it is up.",
        )
    return None
