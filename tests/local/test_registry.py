"""The embedded registry, seen through Confluent's own client and over plain HTTP."""

import json
import ssl
import uuid

import httpx
import pytest
import trustme
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from bridge.local.stack import RegistryServer

ID = {"name": "id", "type": "int"}
OPTIONAL = {"name": "note", "type": ["null", "string"], "default": None}
REQUIRED = {"name": "note", "type": "string"}


def record(*fields, **properties):
    return Schema(json.dumps({"type": "record", "name": "Row", "fields": fields, **properties}), "AVRO")


def connect(server):
    """A new client each time, so that no answer comes from a client's cache."""
    return SchemaRegistryClient({"url": server.url})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RegistryServer(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture
def subject():
    return f"shop/ü ?{uuid.uuid4().hex}-value"


def test_a_registered_schema_is_found_by_id_version_and_text(server, subject):
    first = connect(server).register_schema(subject, record(ID))
    second = connect(server).register_schema(subject, record(ID, OPTIONAL))

    client = connect(server)
    assert json.loads(client.get_schema(first).schema_str)["fields"] == [ID]
    assert subject in client.get_subjects()
    assert client.get_versions(subject) == [1, 2]
    assert client.get_version(subject, 1).schema_id == first
    assert client.get_latest_version(subject).schema_id == second
    assert connect(server).lookup_schema(subject, record(ID, OPTIONAL)).version == 2


def test_ids_follow_the_schema_and_its_properties_not_the_subject(server, subject):
    plain = connect(server).register_schema(subject, record(ID))
    reformatted = Schema(json.dumps(json.loads(record(ID).schema_str), indent=2, sort_keys=True), "AVRO")

    assert connect(server).register_schema(subject, reformatted) == plain
    assert connect(server).register_schema(f"{subject}2", record(ID)) == plain
    assert connect(server).register_schema(subject, record(ID, table_id=7)) != plain
    assert connect(server).get_versions(subject) == [1, 2]


@pytest.mark.parametrize(
    ("level", "history", "new", "accepted"),
    [
        ("BACKWARD", [[ID]], [ID, OPTIONAL], True),
        ("BACKWARD", [[ID]], [ID, REQUIRED], False),
        ("BACKWARD", [[ID]], [{"name": "id", "type": "long"}], True),
        ("FORWARD", [[ID]], [{"name": "id", "type": "long"}], False),
        ("FORWARD", [[ID]], [ID, REQUIRED], True),
        ("FULL", [[ID, REQUIRED]], [ID], False),
        ("FULL", [[ID, OPTIONAL]], [ID], True),
        ("BACKWARD", [[ID], [ID, REQUIRED | {"default": ""}]], [ID, REQUIRED], True),
        ("BACKWARD_TRANSITIVE", [[ID], [ID, REQUIRED | {"default": ""}]], [ID, REQUIRED], False),
        ("NONE", [[ID]], [{"name": "id", "type": "string"}], True),
    ],
)
def test_compatibility_levels(server, subject, level, history, new, accepted):
    client = connect(server)
    client.set_compatibility(subject, level)
    for fields in history:
        client.register_schema(subject, record(*fields))

    assert client.test_compatibility_all_versions(subject, record(*new)) is accepted
    if accepted:
        client.register_schema(subject, record(*new))
    else:
        with pytest.raises(SchemaRegistryError) as refusal:
            client.register_schema(subject, record(*new))
        assert (refusal.value.http_status_code, refusal.value.error_code) == (409, 409)
    assert len(client.get_versions(subject)) == len(history) + accepted


def test_a_verbose_compatibility_test_names_the_field(server):
    connect(server).register_schema("verbose", record(ID))
    answer = httpx.post(
        f"{server.url}/compatibility/subjects/verbose/versions/latest?verbose=true",
        json={"schema": record(ID, REQUIRED).schema_str},
    ).json()

    assert answer["is_compatible"] is False
    assert "READER_FIELD_MISSING_DEFAULT_VALUE" in answer["messages"][0]
    assert "note" in answer["messages"][0]


def test_a_subject_without_a_level_defaults_to_the_global_one(server):
    with httpx.Client(base_url=server.url) as http:

        def level():
            return http.get("/config/levels?defaultToGlobal=true").json()["compatibilityLevel"]

        assert level() == "BACKWARD"
        http.put("/config", json={"compatibility": "FULL"})
        assert level() == "FULL"
        http.put("/config/levels", json={"compatibility": "NONE"})
        assert level() == "NONE"
        http.delete("/config/levels")
        assert level() == "FULL"
        http.delete("/config")
        assert level() == "BACKWARD"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("GET", "/subjects/absent/versions", None, 404, 40401),
        ("POST", "/subjects/absent", {"schema": '"int"'}, 404, 40401),
        ("GET", "/subjects/known/versions/9", None, 404, 40402),
        ("POST", "/subjects/known", {"schema": '"bytes"'}, 404, 40403),
        ("GET", "/schemas/ids/999999", None, 404, 40403),
        ("DELETE", "/subjects/known?permanent=true", None, 404, 40405),
        ("GET", "/config/known", None, 404, 40408),
        ("POST", "/subjects/known/versions", {"schema": '{"type": "nonsense"}'}, 422, 42201),
        ("POST", "/subjects/known/versions", {}, 422, 42201),
        ("GET", "/subjects/known/versions/first", None, 422, 42202),
        ("PUT", "/config", {"compatibility": "SIDEWAYS"}, 422, 42203),
        ("POST", "/subjects/known/versions", [1], 400, 400),
        ("GET", "/elsewhere", None, 404, 404),
    ],
)
def test_error_codes(server, method, path, body, status, code):
    with httpx.Client(base_url=server.url) as http:
        http.post("/subjects/known/versions", json={"schema": '"int"'})
        response = http.request(method, path, json=body)

    assert (response.status_code, response.json()["error_code"]) == (status, code)


def test_a_deleted_subject_takes_any_schema_and_its_ids_stay_readable(server, subject):
    old = connect(server).register_schema(subject, record(ID))

    assert connect(server).delete_subject(subject) == [1]
    connect(server).register_schema(subject, record(REQUIRED))
    assert connect(server).get_versions(subject) == [2]
    assert json.loads(connect(server).get_schema(old).schema_str)["fields"] == [ID]


def test_everything_answered_survives_a_crash_in_the_middle_of_a_write(tmp_path):
    with RegistryServer(tmp_path) as server:
        url, first = server.url, connect(server).register_schema("orders", record(ID))
        connect(server).set_compatibility("orders", "FULL")
        server.kill()
        with (tmp_path / "schemas.jsonl").open("a") as journal:
            journal.write('{"format": 1, "op": "regi')
        second = connect(server.start()).register_schema("orders", record(ID, OPTIONAL))
        server.stop()

        client = connect(server.start())
        assert server.url == url
        assert [client.get_version("orders", n).schema_id for n in (1, 2)] == [first, second] == [1, 2]
        assert client.get_compatibility("orders") == "FULL"


def test_tls_and_authentication(tmp_path):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    secured = RegistryServer(tmp_path, tls=(pem, pem), basic_auth=("ann", "secret"), bearer_token="token")

    with secured, httpx.Client(base_url=secured.url, verify=trust) as http:
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            httpx.get(secured.url)
        assert http.get("/subjects").status_code == 401
        assert http.get("/subjects", auth=("ann", "wrong")).status_code == 401
        assert http.get("/subjects", auth=("ann", "secret")).json() == []
        assert http.get("/subjects", headers={"Authorization": "Bearer token"}).json() == []
