-- Control messages, and the descriptions that they carry. protocol/message_formats.py reads them.

CREATE OR REPLACE FUNCTION walbridge.send(plugin text, note text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    written tid;
BEGIN
    IF plugin = 'pgoutput' THEN
        PERFORM pg_logical_emit_message(true, 'walbridge', note);
        -- A message has the position of its end, which ties with a row written next by another subtransaction.
        -- Decoding may then send the row first. This second message takes that tie.
        PERFORM pg_logical_emit_message(true, 'walbridge', ''::text);
    ELSE
        -- The WAL keeps the row. Finding it by a scan would make SERIALIZABLE transactions conflict.
        INSERT INTO walbridge.notes VALUES (note) RETURNING ctid INTO written;
        DELETE FROM walbridge.notes WHERE ctid = written;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION walbridge.tell(bridge walbridge.bridge, kind text, body json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    id text := walbridge.seal(bridge.name, bridge.sealed_id);
BEGIN
    IF id IS NOT NULL THEN
        PERFORM walbridge.send(
            bridge.plugin, json_build_object('to', id, 'format', 2, 'kind', kind, 'body', body)::text);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION walbridge.tell_all(kind text, body json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    bridge walbridge.bridge;
BEGIN
    FOREACH bridge IN ARRAY walbridge.registered() LOOP
        PERFORM walbridge.tell(bridge, kind, body);
    END LOOP;
END $$;

-- Only the relations in `measured` can be called empty, since finding that out takes a lock.
CREATE OR REPLACE FUNCTION walbridge.describe_table(bridge walbridge.bridge, wanted oid, measured oid[]) RETURNS json
LANGUAGE plpgsql @pinned@ AS $$
BEGIN
    IF bridge.plugin = 'pglogical' THEN
        RETURN @table_pglogical@;
    END IF;
    RETURN @table_pgoutput@;
END $$;

CREATE OR REPLACE FUNCTION walbridge.describe_leaves(bridge walbridge.bridge, wanted oid, measured oid[]) RETURNS json
LANGUAGE plpgsql @pinned@ AS $$
BEGIN
    IF bridge.plugin = 'pglogical' THEN
        RETURN @leaves_pglogical@;
    END IF;
    RETURN @leaves_pgoutput@;
END $$;

-- The bridge knows which of its tables use the types, so none of them is looked at or locked.
CREATE OR REPLACE FUNCTION walbridge.report_types(wanted oid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walbridge.tell_all('types', json_build_object('ids', wanted::int8[], 'types', @types@));
END $$;

CREATE OR REPLACE FUNCTION walbridge.report_schema(wanted oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM walbridge.tell_all('schema', json_build_object(
        'name', (walbridge.name_of('pg_namespace', wanted))[1],
        'ids', ARRAY(SELECT objid::int8 FROM pg_depend
                     WHERE refclassid = 'pg_namespace'::regclass AND refobjid = wanted AND classid = 'pg_class'::regclass
                       AND (SELECT relkind IN ('r', 'p', 'f') FROM pg_class WHERE oid = objid))));
END $$;
