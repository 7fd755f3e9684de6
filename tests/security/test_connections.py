"""Each way of logging in works, and each way of failing to is named."""

import re
import subprocess

import pytest

from tests.security.certificates import KEY_PASSWORD
from tests.security.deployment import Deployment
from tests.security.servers import REGISTRY_TOKEN, SECRET
from tests.support.hints import Hint

BAD_CERTIFICATES = [("expired", "has expired"), ("mismatched", "match"), ("untrusted", "authority")]


def use_listener(deployment: Deployment, listener: str, **properties: object) -> None:
    kafka = deployment.settings["kafka"]
    del kafka["sasl_password_file"]
    kafka["bootstrap_servers"] = deployment.servers.kafka.address(listener)
    kafka["properties"] = {"security.protocol": "SSL", "ssl.ca.location": "ca.pem"}
    kafka["properties"] |= {name.replace("_", "."): str(value) for name, value in properties.items()}


def test_tls_to_kafka_and_a_token_for_the_registry(deployment):
    use_listener(deployment, "VALID")
    deployment.settings["registry"] = {
        "url": deployment.settings["registry"]["url"],
        "ca_file": "ca.pem",
        "token": REGISTRY_TOKEN,
    }
    deployment.catch_up()
    assert deployment.published() == 1


def test_mutual_tls_to_kafka_and_the_registry(deployment, servers):
    client = servers.certificates.client
    use_listener(
        deployment, "MUTUAL", ssl_certificate_location=client.cert, ssl_key_location=client.locked_key
    )
    deployment.settings["kafka"]["ssl_key_password"] = KEY_PASSWORD
    deployment.settings["registry"] |= {
        "url": servers.registries["mutual"].url,
        "cert_file": str(client.cert),
        "key_file": str(client.key),
    }
    deployment.catch_up()
    assert deployment.published() == 1


@pytest.mark.parametrize("server", ["postgres", "kafka", "registry"])
def test_a_wrong_password(deployment, server):
    (deployment.folder / f"{server}-password").write_text(f"{SECRET}nobody")
    # A standby waits out any outage, so it would hang here if it took this for one.
    message = deployment.command("run", "--standby", expect=1).rpartition("\nerror: ")[2].lower()
    assert server in message and "password" in message


@pytest.mark.parametrize("token", [f"{SECRET}nobody", f"{SECRET}nöbody", f"{SECRET}no\nbody"])
def test_a_wrong_token(deployment, token):
    deployment.settings["registry"] = {
        "url": deployment.settings["registry"]["url"],
        "ca_file": "ca.pem",
        "token": token,
    }
    assert "registry.token" in deployment.refusal()


@pytest.mark.parametrize(("kind", "words"), BAD_CERTIFICATES)
def test_a_bad_certificate_of_postgres(deployment, servers, kind, words):
    if kind == "untrusted":
        deployment.connect_with(sslrootcert=servers.certificates.other_authority)
    with servers.postgres_showing("valid" if kind == "untrusted" else kind):
        cause = deployment.refusal().partition("\n")[0]
    assert "PostgreSQL" in cause and "certificate" in cause and words in cause


@pytest.mark.parametrize(("kind", "words"), BAD_CERTIFICATES)
def test_a_bad_certificate_of_kafka(deployment, servers, kind, words):
    if kind == "untrusted":
        use_listener(deployment, "VALID", ssl_ca_location=servers.certificates.other_authority)
    else:
        use_listener(deployment, kind.upper())
    cause = deployment.refusal().partition("\n")[0]
    assert "Kafka" in cause and "certificate" in cause and words in cause


@pytest.mark.parametrize(("kind", "words"), [*BAD_CERTIFICATES[:2], ("untrusted", "issuer")])
def test_a_bad_certificate_of_the_registry(deployment, servers, kind, words):
    if kind == "untrusted":
        deployment.settings["registry"]["ca_file"] = str(servers.certificates.other_authority)
    else:
        deployment.settings["registry"]["url"] = servers.registries[kind].url
    cause = deployment.refusal().partition("\n")[0]
    assert "registry" in cause and "certificate" in cause and words in cause


@pytest.mark.parametrize("expired", [False, True], ids=["missing", "expired"])
def test_a_client_certificate_that_kafka_refuses(deployment, servers, expired):
    old = servers.certificates.expired_client
    use_listener(
        deployment,
        "MUTUAL",
        **({"ssl_certificate_location": old.cert, "ssl_key_location": old.key} if expired else {}),
    )
    assert "refused the client certificate" in deployment.refusal()


def test_a_client_certificate_that_the_registry_misses(deployment, servers):
    deployment.settings["registry"]["url"] = servers.registries["mutual"].url
    assert "registry.cert_file" in deployment.refusal()


def test_a_wrong_password_for_the_key(deployment, servers):
    client = servers.certificates.client
    use_listener(
        deployment, "MUTUAL", ssl_certificate_location=client.cert, ssl_key_location=client.locked_key
    )
    deployment.settings["kafka"]["ssl_key_password"] = f"{SECRET}nobody"
    assert "ssl_key_password" in deployment.refusal()


def test_a_key_that_others_can_read(deployment, servers):
    key = deployment.folder / "open.key"
    key.write_text(servers.certificates.client.key.read_text())
    key.chmod(0o644)
    deployment.connect_with(sslcert=servers.certificates.client.cert, sslkey=key)
    chmod = re.search(r"chmod \d+", Hint("Check sslkey in postgres.dsn").text_in(deployment.refusal()))
    subprocess.run([*chmod[0].split(), key], check=True)
    deployment.catch_up()
    assert deployment.published() == 1


def test_postgres_without_tls(deployment):
    deployment.connect_with(sslmode="disable")
    assert "sslmode" in deployment.refusal()


@pytest.mark.parametrize(
    "dsn", [f"host=127.0.0.1 password=my {SECRET}mine", f"postgresql://u:%zz{SECRET}@127.0.0.1/d"]
)
def test_a_malformed_dsn_is_not_quoted(deployment, dsn):
    deployment.settings["postgres"]["dsn"] = dsn
    assert "postgres.dsn" in deployment.refusal()
