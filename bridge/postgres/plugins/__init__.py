"""The two output plugins behind one Protocol. They give facts and SQL text, and do no I/O themselves."""

from bridge.events import PluginName
from bridge.postgres.plugins.base import Plugin
from bridge.postgres.plugins.pglogical import Pglogical
from bridge.postgres.plugins.pgoutput import Pgoutput

__all__ = ["PGLOGICAL", "PGOUTPUT", "PLUGINS", "Plugin"]

PGLOGICAL: Plugin = Pglogical()
PGOUTPUT: Plugin = Pgoutput()
PLUGINS: dict[PluginName, Plugin] = {plugin.name: plugin for plugin in (PGLOGICAL, PGOUTPUT)}
