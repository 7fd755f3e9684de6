"""Every name that a release made public is still there."""

import json
import re
import subprocess

from bridge import hooks
from bridge.hooks import testing
from tests.support.bridge import ROOT
from tests.support.releases import FIRST, Release, release

# Run by each release in turn.
LIST_NAMES = """
import inspect, json
import typer
import bridge.config, bridge.errors, bridge.spark
from bridge.cli.app import app, main

def commands(command, path):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in parameter.opts + parameter.secondary_opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")

def members(path, value):
    yield path
    if inspect.isclass(value):
        names = [*dir(value), *getattr(value, "__annotations__", ())]
        yield from (f"{path}.{name}" for name in names if name[0] != "_")
    else:
        for place, one in enumerate(inspect.signature(value).parameters.values()):
            yield f"{path}({one.name} at {place})" if one.kind is one.POSITIONAL_OR_KEYWORD else f"{path}({one.name})"

names = list(commands(typer.main.get_command(app), "walbridge"))
errors = [name for name, value in vars(bridge.errors).items() if inspect.isclass(value)]
for module in (bridge.config, bridge.spark, bridge.errors):
    for name in getattr(module, "__all__", errors):
        names += members(f"{module.__name__}.{name}", getattr(module, name))

def keys(path, node):
    for inner in (*node.get("anyOf", ()), *node.get("allOf", ())):
        yield from keys(path, inner)
    if "$ref" in node:
        yield from keys(path, schema["$defs"][node["$ref"].rpartition("/")[2]])
    for key, field in node.get("properties", {}).items():
        yield f"{path}{key} = {field.get('default')!r}"
        yield from keys(f"{path}{key}.", field)

schema = bridge.config.Config.model_json_schema()
names += keys("", schema)
print(json.dumps(names))
"""


def released_file(path):
    return subprocess.check_output(["git", "-C", ROOT, "show", f"{FIRST}:{path}"], text=True)


def keys_in(schema, path=""):
    for key, value in schema.items() if isinstance(schema, dict) else ():
        yield f"{path}/{key}"
        yield from keys_in(value, f"{path}/{key}")


def test_commands_flags_keys_defaults_and_exported_names():
    then, now = (set(json.loads(one.python("-c", LIST_NAMES).stdout)) for one in (release(), Release(ROOT)))
    assert {"walbridge run --standby", "bridge.spark.Cut.incomplete", "kafka.partitions = 3"} <= then
    assert then - now == set()


def test_the_names_of_hooks():
    """The first release had none, so they are listed here."""
    exported = {module.__name__: set(module.__all__) for module in (hooks, testing)}
    assert exported["bridge.hooks"] >= {"UNCHANGED", "Avro", "Change", "Hook", "Record", "Result"}
    assert exported["bridge.hooks.testing"] >= {
        "run",
        "insert",
        "update",
        "delete",
        "snapshot_row",
        "message",
    }
    address = "topic key headers partition timestamp_ms"
    for kind, names in {
        hooks.Avro: "schema value",
        hooks.Record: f"value {address}",
        hooks.Change: "op schema table before after before_is_whole primary_key commit_lsn commit_time row "
        f"replace map_column as_delete where {address}",
    }.items():
        assert set(names.split()) <= {*dir(kind), *kind.__annotations__}


def test_metrics_and_routes():
    """Another test holds the page to what is served."""
    pages = released_file("docs/monitoring.md"), (ROOT / "docs/reference/monitoring.md").read_text()
    then, now = (set(re.findall(r"`(walbridge_\w+|/\w+)`", page)) for page in pages)
    assert {"walbridge_lag_seconds", "/readyz"} <= then <= now


def test_the_charts_values():
    def values(text):
        found = keys_in(json.loads(text))
        return {path for path in found if re.search(r"/properties/[^/]+$", path)}

    then, now = (
        values(released_file("helm/values.schema.json")),
        values((ROOT / "helm/values.schema.json").read_text()),
    )
    assert len(then) > 80
    assert then - now == set()
