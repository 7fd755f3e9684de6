"""Checks of the server, the role and the slot."""

from collections.abc import Iterator
from contextlib import closing, suppress

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint
from bridge.kafka.state import read_state
from bridge.pipeline import recovery
from bridge.postgres import providers, slots
from bridge.postgres.capture import Capture
from bridge.postgres.connection import Connection, connect, connection_parameters, one_value
from bridge.postgres.errors import explained
from bridge.postgres.installation import choose_plugin, may_use_trigger, settle_publication
from bridge.postgres.leadership import leader
from bridge.postgres.plugins import PLUGINS
from bridge.postgres.stream import identify
from bridge.postgres.system_catalog import SystemCatalog
from bridge.runtime.doctor import installation, tables
from bridge.runtime.doctor.findings import Finding, advise, guarded, require
from bridge.tables.schema import quote


def examine(config: Config) -> Iterator[Finding]:
    with closing(connect(config)) as connection, explained():
        config, info = settle_publication(connection, config), connection.info
        provider = providers.detect(connection)
        service = f" on {provider.name}" if provider.managed else ""
        yield Finding("ok", f"Connected to version {info.server_version // 10000}{service} as {info.user}.")
        yield from guarded(_wal_level(connection))
        yield from _capacity(connection, config, provider)
        yield from _failover(connection, config, provider)
        checkpoint, kafka_answered = None, False
        # Kafka's own checks report why it did not.
        with suppress(BridgeError):
            checkpoint, kafka_answered = read_state(config)[0], True
        if checkpoint and checkpoint.phase != "streaming":
            checkpoint, kafka_answered = None, False
        yield from guarded(_slot(connection, config, checkpoint, kafka_answered))
        plugin = PLUGINS[checkpoint.plugin] if checkpoint else choose_plugin(connection, config)
        capture = Capture(SystemCatalog(connection, config, plugin), config, "")
        yield from guarded(_plugin(capture, provider, prepared=checkpoint is not None))
        yield from installation.examine(capture)
        yield from tables.examine(capture)


def _setting(connection: Connection, name: str) -> str | None:
    value: str | None = one_value(connection, "SELECT setting FROM pg_settings WHERE name = %s", [name])
    return value


def _wal_level(connection: Connection) -> Iterator[Finding]:
    slots.check_wal_level(connection)
    yield Finding("ok", "wal_level is logical.")


def _capacity(connection: Connection, config: Config, provider: providers.Provider) -> Iterator[Finding]:
    slot = slots.find_slot(connection, config.slot)
    # A snapshot takes a second slot and a second sender for as long as it runs.
    for setting, view, needed in (
        ("max_replication_slots", "pg_replication_slots", 1 if slot else 2),
        ("max_wal_senders", "pg_stat_replication", 1 if slot and slot.active_pid else 2),
    ):
        most = int(_setting(connection, setting) or 0)
        free = most - one_value(connection, f"SELECT count(*) FROM {view}")
        yield require(
            free >= needed,
            f"{setting} leaves {free} free.",
            f"{setting} leaves {free} free, and the bridge needs {needed}.",
            provider.setting_remedy(setting, str(most - free + needed + 2), restart=True)
            # A hot standby stops replaying WAL while its own limit is the lower.
            + " Raise it on any standbys first." * (setting == "max_wal_senders"),
        )
    yield advise(
        _setting(connection, "max_slot_wal_keep_size") != "-1",
        "max_slot_wal_keep_size limits the WAL that a stopped bridge holds.",
        "max_slot_wal_keep_size is unlimited, so a stopped bridge can fill the server's disk.",
        provider.setting_remedy("max_slot_wal_keep_size", "'<size>'", restart=False)
        + " Choose what the disk can spare: any slot that holds more is lost, also another client's.",
    )


def _failover(connection: Connection, config: Config, provider: providers.Provider) -> Iterator[Finding]:
    if "*" in (_setting(connection, "synchronous_standby_names") or ""):
        yield Finding(
            "failed",
            "synchronous_standby_names has a *, so commits could wait for the bridge in place of a standby.",
            provider.setting_remedy("synchronous_standby_names", "'<names>'", restart=False)
            + " Take the standbys' application_name from pg_stat_replication: commits wait for whatever is named.",
        )
    if "," not in connection_parameters(config).get("host", ""):
        return
    synchronized = _setting(connection, "synchronized_standby_slots")
    if synchronized is None:
        yield Finding(
            "warning",
            "Before PostgreSQL 17 a slot does not survive a failover.",
            "Upgrade, or plan for `walbridge rebuild`.",
        )
        return
    yield advise(
        synchronized,
        "The bridge waits for the standbys in synchronized_standby_slots.",
        "The bridge may publish changes that a standby lacks, and would have to stop after a failover.",
        provider.setting_remedy("synchronized_standby_slots", "'<standby slot>'", restart=False)
        + " Turn sync_replication_slots on in that standby.",
    )


def _slot(
    connection: Connection, config: Config, checkpoint: Checkpoint | None, known: bool
) -> Iterator[Finding]:
    slot = slots.find_slot(connection, config.slot)
    with closing(connect(config, replication="database")) as replication:
        server = identify(replication)
    yield Finding("ok", "The role may replicate.")
    if leader(connection, config):
        yield Finding("ok", "The bridge is running.")
        return
    slots.wait_until_free(connection, config.slot, 0)
    if checkpoint:
        recovery.resume(checkpoint, server, slot)
        yield Finding("ok", f"The slot {config.slot} continues from Kafka's checkpoint.")
    elif known:
        recovery.check_unused(slot, formats.commits_topic(config.name))


def _plugin(capture: Capture, provider: providers.Provider, *, prepared: bool) -> Iterator[Finding]:
    connection, info = capture.catalog.connection, capture.catalog.connection.info
    by_trigger = may_use_trigger(connection) or (
        not prepared and providers.may_create_event_triggers(connection)
    )
    capture.check_plugin()
    yield Finding("ok", f"The plugin {capture.catalog.plugin.name} can be used.")
    yield advise(
        by_trigger,
        "An event trigger reports schema changes.",
        "With no event trigger, schema changes are found by looking, some seconds late.",
        f"Have {provider.admin} run what `walbridge init --print-sql` prints, "
        + (
            "and then `walbridge rebuild`, which reads every table again."
            if prepared
            else "before `walbridge init`."
        ),
    )
    if prepared:
        capture.check_installation()
    elif capture.config.postgres.publication:
        capture.check_publications()
    elif not may_use_trigger(connection):
        yield require(
            one_value(connection, "SELECT has_database_privilege(current_database(), 'CREATE')"),
            "The role may make a publication.",
            "The role may not make a publication.",
            f"Run GRANT CREATE ON DATABASE {quote(info.dbname)} TO {quote(info.user)}; or set postgres.publication.",
        )
