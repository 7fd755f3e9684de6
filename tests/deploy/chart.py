"""Renders the chart, and lays a rendered pod's files out as a kubelet would."""

import subprocess
from pathlib import Path

import yaml

from tests.deploy.tools import attempt, program

ONE_BRIDGE = "helm/examples/one-bridge.yaml"
PRODUCTION = "helm/examples/production.yaml"
LAKEHOUSE = "helm/examples/lakehouse.yaml"
Objects = dict[tuple[str, str], dict]


def template(example: str, values: dict, release: str = "cdc") -> subprocess.CompletedProcess[str]:
    return attempt(
        program("helm"),
        "template",
        release,
        "helm",
        "-n",
        "data",
        "-f",
        example,
        "-f",
        "-",
        stdin=yaml.safe_dump(values),
    )


def render(example: str, values: dict, release: str = "cdc") -> Objects:
    """By kind and name."""
    done = template(example, values, release)
    assert done.returncode == 0, done.stderr
    objects = [each for each in yaml.safe_load_all(done.stdout) if each]
    by_name = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    assert len(by_name) == len(objects)
    return by_name


def mount_config(objects: Objects, deployment: str, secrets: dict[str, dict[str, str]], root: Path) -> Path:
    """Writes the pod's projected volume under `root`, and returns the path of its configuration file."""
    pod = objects["Deployment", deployment]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    (volume,) = (each for each in pod["volumes"] if "projected" in each)
    (mount,) = (each for each in container["volumeMounts"] if each["name"] == volume["name"])
    files = {}
    for source in volume["projected"]["sources"]:
        if "configMap" in source:
            files |= objects["ConfigMap", source["configMap"]["name"]]["data"]
        else:
            secret = secrets[source["secret"]["name"]]
            files |= {item["path"]: secret[item["key"]] for item in source["secret"]["items"]}
    for name, text in files.items():
        path = root / mount["mountPath"].lstrip("/") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return root / container["args"][container["args"].index("--config") + 1].lstrip("/")
