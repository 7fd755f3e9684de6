"""Which Maven repository to download from: the user's mirror, or else Maven Central."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

from bridge.errors import SetupError

CENTRAL = "https://repo.maven.apache.org/maven2"
# The second is the Maven wrapper's.
VARIABLES = ("WALBRIDGE_MAVEN_MIRROR", "MVNW_REPOURL")


@dataclass(frozen=True)
class Repository:
    """A Maven repository. The URL holds no password, so it may be shown."""

    url: str
    login: tuple[str, str] | None = field(default=None, repr=False)


def find_repository() -> Repository:
    for variable in VARIABLES:
        if url := os.environ.get(variable):
            return _repository(url, variable)
    files = [Path.home() / ".m2" / "settings.xml"]
    if maven_home := os.environ.get("MAVEN_HOME"):
        files.append(Path(maven_home, "conf", "settings.xml"))
    for file in files:
        if os.path.isfile(file) and (mirror := _mirror_in(file)):
            return mirror
    return Repository(CENTRAL)


def _repository(url: str, source: str, login: tuple[str, str] | None = None) -> Repository:
    """Moves any password out of the URL, so that the URL can be shown."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise SetupError(
            f"The Maven mirror in {source} is not an http or https URL.", "Correct it, or remove it."
        )
    if parts.username:
        login = (unquote(parts.username), unquote(parts.password or ""))
    return Repository(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}", login)


def _mirror_in(file: Path) -> Repository | None:
    try:
        settings = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, OSError) as error:
        raise SetupError(
            f"Cannot read the Maven settings in {file}: {error}.",
            f"Correct the file, or name a repository in {VARIABLES[0]}.",
        ) from None
    mirrors = [
        each for each in settings.iterfind("{*}mirrors/{*}mirror") if _covers_central(_text(each, "mirrorOf"))
    ]
    if not mirrors:
        return None
    # As in Maven, a mirror that names the repository alone wins over a pattern.
    mirror = min(mirrors, key=lambda each: _text(each, "mirrorOf") != "central")
    login = None
    for server in settings.iterfind("{*}servers/{*}server"):
        if _text(server, "id") == _text(mirror, "id") and _text(server, "username"):
            login = (_text(server, "username"), _text(server, "password"))
    return _repository(_text(mirror, "url"), str(file), login)


def _covers_central(mirror_of: str) -> bool:
    patterns = {each.strip() for each in mirror_of.split(",")}
    return "!central" not in patterns and bool(patterns & {"central", "*", "external:*"})


def _text(element: ElementTree.Element, tag: str) -> str:
    text = element.findtext(f"{{*}}{tag}", "").strip()
    return re.sub(r"\$\{env\.(\w+)\}", lambda found: os.environ.get(found[1], ""), text)
