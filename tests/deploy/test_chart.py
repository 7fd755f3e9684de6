"""What the chart renders, and what it refuses to."""

import pytest
import yaml

from bridge import __version__
from bridge.config import load_config
from bridge.config.keys import secret_keys, sections
from bridge.config.transform import load_hook
from tests.deploy.chart import LAKEHOUSE, ONE_BRIDGE, PRODUCTION, mount_config, render, template
from tests.deploy.tools import ROOT, program, run

SECRETS = {
    "walbridge-postgres": {"password": "for postgres"},
    "walbridge-kafka": {"password": "for kafka"},
    "walbridge-registry": {"password": "for the registry"},
    "company-ca": {"ca.crt": "a certificate"},
}


@pytest.mark.parametrize("example", [ONE_BRIDGE, PRODUCTION, LAKEHOUSE])
def test_lint(example):
    run(program("helm"), "lint", "--strict", "helm", "-f", example)


def test_the_chart_names_this_version():
    assert yaml.safe_load((ROOT / "helm/Chart.yaml").read_text())["appVersion"] == __version__


def test_each_bridge_gets_its_own_configuration_over_the_shared_one(tmp_path):
    tables = ['public."Ünï\\ <&> 🙂"', "public.events"]
    own = {"postgres": {"tables": tables}, "snapshot": {"repair": False}}
    shared = {"snapshot": {"repair": True}, "format": {"message_keys": {"public.events": ["token"]}}}
    objects = render(PRODUCTION, {"config": shared, "bridges": {"events": {"standby": False, "config": own}}})
    orders, events = (
        load_config(mount_config(objects, f"cdc-{name}", SECRETS, tmp_path / name), {})
        for name in ("orders", "events")
    )
    assert (orders.slot, orders.kafka.partitions, orders.snapshot.repair) == ("walbridge_orders", 3, True)
    assert (events.slot, events.kafka.partitions, events.snapshot.repair) == ("walbridge_events", 12, False)
    assert events.postgres.tables == tuple(tables)
    assert events.format.message_keys == {"public.events": ("token",)}
    assert events.kafka.topic_config == {"retention.ms": "604800000"}
    assert events.kafka.client_properties()["sasl.password"] == "for kafka"
    assert events.registry.ca_file.read_text() == "a certificate"
    replicas = {
        name: each["spec"]["replicas"] for (kind, name), each in objects.items() if kind == "Deployment"
    }
    assert replicas == {"cdc-orders": 2, "cdc-events": 1, "cdc-orders-mirror": 1}
    assert [name for kind, name in objects if kind == "PodDisruptionBudget"] == ["cdc-orders"]


def test_outputs_and_their_hooks_reach_the_pod(tmp_path):
    source = (ROOT / "examples/hooks/shop_hooks.py").read_text() + "\n# {{ é }}\t<&>\n"
    outputs = [
        {"name": "eu", "topic": "eu.{table}", "transform": "shop_hooks:european_orders"},
        {"name": "events", "shape": "outbox", "outbox": {"headers": {"event.type": "type"}}},
    ]
    config = {"outputs": outputs, "format": {"shape": "flat", "flat": {"mask": {"token": ""}}}}
    objects = render(ONE_BRIDGE, {"config": config, "hooks": {"shop_hooks": source}})
    path = mount_config(objects, "cdc-shop", SECRETS, tmp_path)
    main, eu, events = load_config(path, {}).all_outputs
    assert (main.flat.mask, events.outbox.headers) == ({"token": ""}, {"event.type": "type"})
    assert load_hook(eu.transform, eu.transform_folder).__name__ == "european_orders"
    assert path.with_name("shop_hooks.py").read_text() == source
    edited = render(ONE_BRIDGE, {"config": config, "hooks": {"shop_hooks": source + "#"}})
    assert edited["Deployment", "cdc-shop"] != objects["Deployment", "cdc-shop"]


def test_json_needs_no_registry(tmp_path):
    config = {
        "postgres": {"dsn": "host=db"},
        "kafka": {"bootstrap_servers": "kafka:9092"},
        "format": {"encoding": "json"},
    }
    objects = render("helm/values.yaml", {"bridges": {"shop": {}}, "config": config})
    assert load_config(mount_config(objects, "cdc-shop", SECRETS, tmp_path), {}).registry is None


def test_pods_can_log_in_with_an_iam_role(tmp_path):
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/walbridge"}
    config = {"kafka": {"aws_iam": True}, "registry": {"token_command": ["echo", "printed"]}}
    objects = render(ONE_BRIDGE, {"serviceAccountAnnotations": role, "config": config})
    account = objects["Deployment", "cdc-shop"]["spec"]["template"]["spec"]["serviceAccountName"]
    assert objects["ServiceAccount", account]["metadata"]["annotations"] == role
    secrets = {"walbridge-postgres": {"password": "p"}}
    loaded = load_config(mount_config(objects, "cdc-shop", secrets, tmp_path), {})
    assert loaded.kafka.aws_iam and loaded.registry.token.get_secret_value() == "printed"


def test_a_mirror_in_a_catalog_has_no_volume_and_alone_gets_the_lakes_secret(tmp_path):
    objects = render(LAKEHOUSE, {"mirror": {"cluster": {"master": ""}}})
    assert "PersistentVolumeClaim" not in {kind for kind, _ in objects}
    pod = objects["Deployment", "cdc-shop-mirror"]["spec"]["template"]["spec"]
    mounts = pod["containers"][0]["volumeMounts"]
    assert {each["name"] for each in pod["volumes"]} == {each["name"] for each in mounts} == {"tmp", "config"}
    secrets = SECRETS | {"walbridge-lake": {"secret-key": "for s3"}}
    mirror = load_config(mount_config(objects, "cdc-shop-mirror", secrets, tmp_path / "mirror"), {}).mirror
    assert mirror.catalog_properties["s3.secret-access-key"].get_secret_value() == "for s3"
    assert mirror.catalog_properties["s3.path-style-access"] == "true"
    assert mirror.listen == f":{pod['containers'][0]['ports'][0]['containerPort']}"
    assert mirror.spark == {"spark.cores.max": "8", "spark.executor.memory": "4g"}
    assert mirror.layout["public.events"].properties == {"write.target-file-size-bytes": "536870912"}
    assert load_config(mount_config(objects, "cdc-shop", SECRETS, tmp_path / "bridge"), {}).name == "shop"

    on_volume = {"type": "jdbc", "warehouse": "file:///var/lib/walbridge/lake"}
    values = {"mirror": {"cluster": {"master": ""}}, "config": {"mirror": {"catalog_properties": on_volume}}}
    assert ("PersistentVolumeClaim", "cdc-shop-mirror") in render(LAKEHOUSE, values)


def test_a_clusters_executors_can_reach_the_driver(tmp_path):
    peers = [{"podSelector": {"matchLabels": {"app": "spark"}}}]
    objects = render(LAKEHOUSE, {"networkPolicy": {"enabled": True}, "mirror": {"cluster": {"from": peers}}})
    spark = load_config(mount_config(objects, "cdc-shop", SECRETS, tmp_path), {}).mirror.spark
    assert spark["spark.master"] == "spark://spark-master:7077"
    ports = [{"port": int(spark[f"spark.driver.{name}"])} for name in ("port", "blockManager.port")]
    assert objects["NetworkPolicy", "cdc-shop-mirror"]["spec"]["ingress"] == [{"ports": ports, "from": peers}]
    (driver,) = objects["Deployment", "cdc-shop-mirror"]["spec"]["template"]["spec"]["containers"]
    assert {each["name"]: each["valueFrom"]["fieldRef"]["fieldPath"] for each in driver["env"]} == {
        "SPARK_LOCAL_IP": "status.podIP",
        "SPARK_LOCAL_HOSTNAME": "status.podIP",
    }


def test_long_names_stay_distinct_and_short_enough():
    names = [name for _, name in render(PRODUCTION, {}, release="r" * 53)]
    assert max(map(len, names)) <= 63


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"bridges": None}, "bridges"),
        ({"bridges": {"My_Shop": {}}}, "My_Shop"),
        ({"replicas": 3}, "'replicas' not allowed"),
        ({"standby": "yes"}, "/standby"),
        ({"port": 80}, "/port"),
        ({"serviceAccountName": "a", "serviceAccountAnnotations": {"b": "c"}}, "Keep one"),
        ({"resources": {"limits": {"memory": "1GB"}}}, "/resources/limits/memory"),
        ({"secrets": {"postgres.pasword": {"name": "s", "key": "k"}}}, "postgres.password"),
        ({"secrets": {"registry.token": {"name": "s"}}}, "missing property 'key'"),
        ({"config": {"kafka": {"partition": 3}}}, "'partition' not allowed"),
        ({"config": {"kafka": {"properties": {"acks": 1}}}}, "/config/kafka/properties/acks"),
        (
            {"bridges": {"shop": {"config": {"kafka": {"partitions": 0}}}}},
            "/bridges/shop/config/kafka/partitions",
        ),
        ({"config": {"format": {"profile": "json"}}}, "'native', 'debezium'"),
        ({"config": {"monitor": {"listen": ":1"}}}, "Set `port` instead"),
        ({"mirror": {"enabled": True}, "config": {"mirror": {"listen": ":1"}}}, "Set `port` instead"),
        ({"config": {"registry": {"url": ""}}}, "bridges.shop needs config.registry.url"),
        ({"secrets": {"postgres.dsn": {"name": "s", "key": "k"}}}, "in both config and secrets"),
        (
            {"mirror": {"enabled": True, "cluster": {"master": "spark://m:7077"}}},
            "cannot reach the pod's volume",
        ),
        ({"mirror": {"cluster": {"master": "yarn"}}}, "/mirror/cluster/master"),
        ({"bridges": {"b": {}}, "config": {"postgres": {"slot": "one"}}}, "both have the slot one"),
        ({"bridges": {"b": {"config": {"name": "Shop"}}}}, "both have the slot walbridge_shop"),
        ({"bridges": {"b": {"config": {"name": "shop"}}}}, "both have the name shop"),
    ],
)
def test_bad_values_fail_with_the_key_to_fix(values, message):
    done = template(ONE_BRIDGE, values)
    assert done.returncode != 0
    assert message in done.stderr


@pytest.mark.parametrize(
    "config",
    [
        *(
            {name: {key: "hunter2"}}
            for name, kind in sections().items()
            for key in secret_keys(kind)
            if key != "dsn"
        ),
        {"postgres": {"dsn": "host=db password = hunter2"}},
        {"postgres": {"dsn": "postgresql://walbridge:hunter2@db/shop"}},
        {"registry": {"url": "https://walbridge:hunter2@registry"}},
        {"kafka": {"properties": {"sasl.password": "hunter2"}}},
        {"mirror": {"catalog_properties": {"s3.secret-access-key": "hunter2"}}},
        {"mirror": {"catalog_properties": {"uri": "jdbc:postgresql://db/lake?password=hunter2"}}},
        {"kafka": {"properties": {"ssl.key.pem": "hunter2"}}},
        {"kafka": {"properties": {"sasl.oauthbearer.client.secret": "hunter2"}}},
    ],
    ids=str,
)
def test_a_secret_never_reaches_a_config_map(config):
    done = template(ONE_BRIDGE, {"config": config})
    assert "holds a secret" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
