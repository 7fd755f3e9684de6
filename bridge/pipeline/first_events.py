"""Publishes the rows that outbox tables hold when the bridge is first set up."""

from contextlib import closing

from bridge.errors import Unavailable
from bridge.events import PluginName
from bridge.pipeline.output import send
from bridge.pipeline.workspace import Workspace
from bridge.records.transcoder import new_transcoder
from bridge.snapshots.ports import ChunkRequest


def publish_waiting_events(workspace: Workspace, plugin: PluginName, start: int) -> None:
    """Under the slot's own snapshot, and in the Kafka transaction that ends the setting up.

    So each event is either here or in the stream, and a crash publishes none of these twice.
    """
    ports, schemas, writer, selection = (
        workspace.ports,
        workspace.schemas,
        workspace.writer,
        workspace.tables.selection,
    )
    transcoder = new_transcoder(writer, plugin, schemas.options.encoding)
    for name, state in workspace.tables.states.items():
        outboxes = [one for one in selection.outputs.of(name) if one.shape == "outbox"]
        if not outboxes or not state.captured or selection.skips_first_snapshot(name):
            continue
        as_text = frozenset(state.columns)
        route = schemas.route(state, outboxes, state.columns, as_text)
        request = ChunkRequest(schemas.layout(state.schema), exported=True, limit=None, text_columns=as_text)
        chunk = ports.source.open_chunk(request)
        if chunk is None:
            raise Unavailable(f"The outbox {name} was locked or altered while the bridge was being set up.")
        writer.transactions.at_snapshot(start - 1, ports.now_us())
        with closing(chunk):
            for rows in chunk.pieces():
                transcoder.write_copy_rows(route, rows, "true", ports.now_us())
                send(workspace, writer.buffer.drain())
    ports.source.close_export()
