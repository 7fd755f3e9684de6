"""Jar downloads, from a Maven repository on loopback."""

import functools
import hashlib
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bridge.errors import SetupError
from bridge.local.downloads.maven import LISTS, Jar, fetch_jars, read_list
from bridge.local.downloads.repository import CENTRAL, VARIABLES, Repository, find_repository
from bridge.local.stack import free_port

CONTENT = b"the real jar"
JAR = Jar("org.example:thing:1.0", hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture(autouse=True)
def new_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WALBRIDGE_CACHE_DIR", str(tmp_path / "cache"))
    for variable in (*VARIABLES, "MAVEN_HOME"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The file that the mirror serves for JAR."""
    file = tmp_path / "mirror/maven/org/example/thing/1.0/thing-1.0.jar"
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv(VARIABLES[0], f"http://127.0.0.1:{server.server_port}/maven/")
        yield file
        server.shutdown()


def test_a_jar_is_downloaded_once(published, capsys):
    [path] = fetch_jars("things", [JAR])
    published.unlink()

    assert fetch_jars("things", [JAR]) == [path]
    assert path.read_bytes() == CONTENT
    assert path.stat().st_mode & 0o444 == 0o444
    assert capsys.readouterr().err.count("Fetching 1 jars for things") == 1


def test_a_damaged_jar_in_the_cache_is_replaced(published):
    [path] = fetch_jars("things", [JAR])
    path.write_bytes(CONTENT[:5])

    assert fetch_jars("things", [JAR])[0].read_bytes() == CONTENT


def test_a_jar_with_another_checksum_is_refused_and_not_kept(published, tmp_path):
    published.write_bytes(b"something else")

    with pytest.raises(SetupError, match=r"org\.example:thing:1\.0 .* does not have the pinned checksum"):
        fetch_jars("things", [JAR])
    assert not list((tmp_path / "cache").rglob("thing-*"))


def test_a_jar_that_the_mirror_lacks_is_named(published):
    published.unlink()

    with pytest.raises(SetupError, match=r"org\.example:thing:1\.0 .* HTTP 404"):
        fetch_jars("things", [JAR])


def test_an_unreachable_mirror_is_named_without_its_password(monkeypatch, capsys):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv(VARIABLES[0], f"http://ann:hunter2@{address}/maven")

    with pytest.raises(SetupError) as failure:
        fetch_jars("things", [JAR])
    assert address in failure.value.cause
    assert failure.value.cause.endswith("Connection refused.")
    assert VARIABLES[0] in failure.value.remedy
    assert "hunter2" not in str(failure.value) + capsys.readouterr().err


@pytest.mark.parametrize(
    ("mirror_of", "is_used"),
    [("central", True), ("*", True), ("external:*", True), ("*,!central", False), ("snapshots", False)],
)
def test_the_mirror_in_maven_settings_is_used_if_it_covers_central(tmp_path, monkeypatch, mirror_of, is_used):
    monkeypatch.setenv("MIRROR_PASSWORD", "hunter2")
    (tmp_path / ".m2").mkdir()
    (tmp_path / ".m2" / "settings.xml").write_text(
        f"""<settings xmlns="urn:settings">
          <mirrors><mirror>
            <id>ours</id><mirrorOf>{mirror_of}</mirrorOf><url>https://mirror.example/maven/</url>
          </mirror></mirrors>
          <servers><server>
            <id>ours</id><username>ann</username><password>${{env.MIRROR_PASSWORD}}</password>
          </server></servers>
        </settings>"""
    )

    mirror = Repository("https://mirror.example/maven", ("ann", "hunter2"))
    assert find_repository() == (mirror if is_used else Repository(CENTRAL))


def test_a_mirror_that_is_no_url_is_refused(monkeypatch):
    monkeypatch.setenv(VARIABLES[0], "mirror.example")

    with pytest.raises(SetupError, match=f"{VARIABLES[0]} is not an http or https URL"):
        find_repository()


@pytest.mark.parametrize("name", sorted(path.stem for path in LISTS.glob("*.lock")))
def test_every_listed_jar_is_pinned(name):
    jars = read_list(name)

    assert jars
    assert all(re.fullmatch("[0-9a-f]{64}", jar.sha256) for jar in jars)
