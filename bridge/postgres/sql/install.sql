-- The schema walbridge, format 1. It tells each bridge about changes of shape, in the WAL, beside the rows.
CREATE SCHEMA IF NOT EXISTS walbridge;

DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_roles r ON r.oid = n.nspowner
                   WHERE n.nspname = 'walbridge' AND (r.rolsuper OR r.rolname = current_user)) THEN
        RAISE 'the schema walbridge belongs to another role, which could alter what runs in it'
            USING HINT = 'Rename that schema, or make a superuser its owner.';
    END IF;
END $$;

CREATE TABLE IF NOT EXISTS walbridge.bridges (
    name text PRIMARY KEY,
    id text NOT NULL,
    plugin text NOT NULL,
    -- The publications or replication sets: for all changes, then for inserts only.
    feeds name[] NOT NULL,
    -- False where someone else maintains the publication.
    manages_feeds boolean NOT NULL,
    -- Regular expressions over schema || chr(1) || table, under that name in lower case or, for any name, under ''.
    tables jsonb NOT NULL,
    excluded jsonb NOT NULL,
    insert_only jsonb NOT NULL
);

-- pglogical drops logical messages, so its notes are rows. Each is deleted at once; the WAL keeps it.
CREATE TABLE IF NOT EXISTS walbridge.notes (body text NOT NULL);
ALTER TABLE walbridge.notes REPLICA IDENTITY FULL;

CREATE OR REPLACE FUNCTION walbridge.format_version() RETURNS integer LANGUAGE sql AS 'SELECT 1';

CREATE OR REPLACE FUNCTION walbridge.send(plugin text, note text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    written tid;
BEGIN
    IF plugin = 'pgoutput' THEN
        PERFORM pg_logical_emit_message(true, 'walbridge', note);
        -- A message has the position of its end, which ties with a row written next by another subtransaction.
        -- Decoding may then send the row first. This second message takes that tie.
        PERFORM pg_logical_emit_message(true, 'walbridge', ''::text);
    ELSE
        INSERT INTO walbridge.notes VALUES (note) RETURNING ctid INTO written;
        DELETE FROM walbridge.notes WHERE ctid = written;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION walbridge.describe(bridge walbridge.bridges, wanted oid) RETURNS json
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan @pinned@ AS $$
BEGIN
    IF bridge.plugin = 'pglogical' THEN
        RETURN @describe_pglogical@;
    END IF;
    RETURN @describe_pgoutput@;
END $$;

CREATE OR REPLACE FUNCTION walbridge.matches(expressions jsonb, relation oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        CROSS JOIN LATERAL (SELECT (n.nspname || chr(1) || c.relname) COLLATE "C") whole(name)
        WHERE c.oid = relation AND (whole.name ~ (expressions ->> lower(whole.name)) OR whole.name ~ (expressions ->> ''))
          AND c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_.*|information_schema|pglogical|walbridge)$')
$$;

-- Puts a relation into one of the bridge's feeds (or, with NULL, none), and takes it out of the other.
CREATE OR REPLACE FUNCTION walbridge.enrol(bridge walbridge.bridges, relation regclass, feed name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    one name;
    present boolean;
    truncate_trigger name;
BEGIN
    FOREACH one IN ARRAY bridge.feeds LOOP
        IF bridge.plugin = 'pgoutput' THEN
            present := EXISTS (SELECT FROM pg_publication p JOIN pg_publication_rel m ON m.prpubid = p.oid
                               WHERE p.pubname = one AND m.prrelid = relation);
            IF present <> (one IS NOT DISTINCT FROM feed) THEN
                EXECUTE format('ALTER PUBLICATION %I %s TABLE ONLY %s',
                               one, CASE WHEN present THEN 'DROP' ELSE 'ADD' END, relation);
            END IF;
            CONTINUE;
        END IF;
        present := EXISTS (SELECT FROM pglogical.replication_set s JOIN pglogical.replication_set_table t USING (set_id)
                           WHERE s.set_name = one AND t.set_reloid = relation);
        IF present AND one IS DISTINCT FROM feed THEN
            PERFORM pglogical.replication_set_remove_table(one, relation);
        ELSIF NOT present AND one = feed THEN
            PERFORM pglogical.replication_set_add_table(one, relation);
            -- This dependency would make the application's plain DROP TABLE fail. on_drop tidies up instead.
            DELETE FROM pglogical.depend
            WHERE refobjid = relation AND classid = 'pglogical.replication_set_table'::regclass
              AND objid = (SELECT set_id FROM pglogical.replication_set WHERE set_name = one);
            -- Otherwise a TRUNCATE under session_replication_role = replica is missed.
            FOR truncate_trigger IN SELECT tgname FROM pg_trigger
                WHERE tgrelid = relation AND tgfoid = 'pglogical.queue_truncate'::regproc AND tgenabled <> 'A'
            LOOP
                EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', relation, truncate_trigger);
            END LOOP;
        END IF;
    END LOOP;
END $$;

-- Brings a table's enrolment up to date and sends its shape. The caller holds a lock that keeps DDL out.
CREATE OR REPLACE FUNCTION walbridge.report(bridge walbridge.bridges, root oid, witnessed boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET walbridge.busy = 'on' AS $$
DECLARE
    selected boolean := walbridge.matches(bridge.tables, root) AND NOT walbridge.matches(bridge.excluded, root);
    inserts_only boolean := walbridge.matches(bridge.insert_only, root);
    shape json := walbridge.describe(bridge, root);
    part json;
    target text;
    changed boolean := false;
BEGIN
    IF NOT selected AND NOT EXISTS (
        SELECT FROM json_array_elements((shape ->> 'partitions')::json) p WHERE p ->> 'published' <> 'nothing'
    ) THEN
        RETURN;
    END IF;
    FOR part IN SELECT json_array_elements((shape ->> 'partitions')::json) WHERE bridge.manages_feeds LOOP
        -- Publishing the updates of a relation with no identity would make the application's own UPDATE fail.
        target := CASE
            WHEN NOT selected OR NOT (part ->> 'logged')::boolean THEN 'nothing'
            WHEN inserts_only THEN 'inserts'
            WHEN part ->> 'identity_columns' IS NOT NULL THEN 'all'
            WHEN part ->> 'identity' = 'f' AND bridge.plugin = 'pgoutput' THEN 'all'
            ELSE 'nothing' END;
        CONTINUE WHEN target = part ->> 'published';
        BEGIN
            PERFORM walbridge.enrol(bridge, (part ->> 'id')::oid,
                                    bridge.feeds[array_position(ARRAY['all', 'inserts'], target)]);
            changed := true;
        EXCEPTION WHEN lock_not_available THEN
            -- The shape must still be sent. The bridge sees that the table is not enrolled, and tries again.
            IF NOT witnessed THEN RAISE; END IF;
        END;
    END LOOP;
    IF changed THEN
        shape := walbridge.describe(bridge, root);
    END IF;
    PERFORM walbridge.send(bridge.plugin, json_build_object(
        'to', bridge.id, 'kind', 'shape', 'table', shape, 'witnessed', witnessed)::text);
END $$;

-- Under REPEATABLE READ, queries show the catalog as it was when the transaction began.
CREATE OR REPLACE FUNCTION walbridge.is_outdated(root regclass) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN current_setting('transaction_isolation') LIKE 'read %' THEN false ELSE EXISTS (
        SELECT FROM (SELECT root::oid UNION SELECT relid FROM pg_partition_tree(root)) relation(id)
        WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = id) OR EXISTS (
            SELECT FROM (SELECT xmax AS remover FROM pg_class WHERE oid = id
                         UNION ALL SELECT xmax FROM pg_attribute WHERE attrelid = id
                         UNION ALL SELECT xmax FROM pg_index WHERE indrelid = id) versions
            WHERE remover <> 0 AND age(remover) <= age(pg_snapshot_xmin(pg_current_snapshot())::xid))) END
$$;

-- For a table whose shape cannot be read. pgoutput still sends the types; pglogical does not.
CREATE OR REPLACE FUNCTION walbridge.report_unknown(bridge walbridge.bridges, root regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET walbridge.busy = 'on' AS $$
DECLARE
    relation regclass;
    interrupted boolean := bridge.plugin = 'pglogical';
BEGIN
    FOR relation IN SELECT id FROM (SELECT root UNION SELECT relid FROM pg_partition_tree(root)) tree(id)
        WHERE bridge.plugin = 'pgoutput' AND bridge.manages_feeds AND pg_get_replica_identity_index(id) IS NULL
    LOOP
        BEGIN
            EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', bridge.feeds[1], relation);
            interrupted := true;
        EXCEPTION WHEN undefined_object THEN
            NULL;
        END;
    END LOOP;
    IF interrupted THEN
        PERFORM walbridge.send(bridge.plugin, json_build_object('to', bridge.id, 'kind', 'unknown', 'id', root::oid::int8)::text);
    END IF;
END $$;

-- For a table that the statement has not locked. A lock kept until its commit could deadlock the application.
CREATE OR REPLACE FUNCTION walbridge.report_unlocked(bridge walbridge.bridges, root oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shape json;
BEGIN
    BEGIN
        shape := walbridge.describe(bridge, root);
        -- Rolling back frees the locks that describing took, and keeps the variable.
        RAISE SQLSTATE 'WB000';
    EXCEPTION WHEN SQLSTATE 'WB000' THEN
        NULL;
    END;
    PERFORM walbridge.send(bridge.plugin, json_build_object(
        'to', bridge.id, 'kind', 'shape', 'table', shape, 'witnessed', true, 'locked', false)::text);
END $$;

-- Reports the tables that a statement altered, and those that only use its types or lie in its schemas.
CREATE OR REPLACE FUNCTION walbridge.report_users(relations oid[], types oid[], schemas oid[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '200ms' SET jit = off AS $$
DECLARE
    root regclass;
    locked boolean;
    bridge walbridge.bridges;
BEGIN
    FOR root, locked IN
        WITH RECURSIVE affected(is_type, oid, altered) AS (
            SELECT false, unnest(relations), true
            UNION SELECT true, unnest(types), false
            UNION SELECT false, oid, false FROM pg_class WHERE schemas IS NOT NULL AND relnamespace = ANY (schemas)
            UNION
            SELECT next.* FROM affected CROSS JOIN LATERAL (
                SELECT false, inhrelid, altered FROM pg_inherits WHERE NOT is_type AND inhparent = affected.oid
                UNION ALL
                SELECT true, reltype, false FROM pg_class WHERE NOT is_type AND pg_class.oid = affected.oid
                UNION ALL
                -- A table OF a type is altered with it.
                SELECT classid = 'pg_type'::regclass, objid, classid = 'pg_class'::regclass AND objsubid = 0
                FROM pg_depend WHERE is_type AND refclassid = 'pg_type'::regclass AND refobjid = affected.oid
                  AND classid IN ('pg_type'::regclass, 'pg_class'::regclass)
            ) next
        )
        SELECT coalesce(pg_partition_root(oid)::oid, oid), bool_or(altered) FROM affected
        -- With an outdated snapshot, a table may show twice or not at all.
        WHERE NOT is_type AND (SELECT coalesce(bool_or(relkind IN ('r', 'p') AND relpersistence <> 't'), altered)
                               FROM pg_class WHERE pg_class.oid = affected.oid)
        GROUP BY 1 ORDER BY 1
    LOOP
        FOR bridge IN SELECT * FROM walbridge.bridges LOOP
            BEGIN
                IF NOT locked THEN
                    PERFORM walbridge.report_unlocked(bridge, root);
                    CONTINUE;
                END IF;
                EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', root);
                IF walbridge.is_outdated(root) THEN
                    PERFORM walbridge.report_unknown(bridge, root);
                ELSE
                    PERFORM walbridge.report(bridge, root, true);
                END IF;
            EXCEPTION WHEN OTHERS THEN
                -- The application's DDL never fails on our account. The bridge's own look finds the change.
                RAISE LOG 'walbridge could not report %: %', root, SQLERRM;
            END;
        END LOOP;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION walbridge.on_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relations oid[];
    types oid[];
    schemas oid[];
BEGIN
    IF current_setting('walbridge.busy', true) = 'on' OR TG_TAG IN ('COMMENT', 'CREATE INDEX', 'REINDEX') THEN
        RETURN;
    END IF;
    SELECT array_agg(objid) FILTER (WHERE classid = 'pg_class'::regclass),
           array_agg(objid) FILTER (WHERE classid = 'pg_type'::regclass),
           array_agg(objid) FILTER (WHERE classid = 'pg_namespace'::regclass)
    INTO relations, types, schemas
    FROM pg_event_trigger_ddl_commands() WHERE schema_name IS DISTINCT FROM 'pg_temp';
    IF num_nonnulls(relations, types, schemas) > 0 THEN
        PERFORM walbridge.report_users(relations, types, schemas);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'walbridge could not report %: %', TG_TAG, SQLERRM;
END $$;

CREATE OR REPLACE FUNCTION walbridge.on_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped oid[];
    altered oid[];
BEGIN
    IF current_setting('walbridge.busy', true) = 'on' THEN
        RETURN;
    END IF;
    SELECT array_agg(objid) FILTER (WHERE object_type = 'table'),
           array_agg(objid) FILTER (WHERE classid = 'pg_class'::regclass AND objsubid > 0)
           -- Which table a dropped index was on is no longer recorded. It may have been a replica identity.
           || CASE WHEN bool_or(object_type = 'index' AND original) THEN ARRAY(
                SELECT c.oid FROM pg_class c WHERE c.relreplident = 'i'
                AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisreplident)) END
    INTO dropped, altered
    FROM pg_event_trigger_dropped_objects() WHERE NOT is_temporary;
    -- Oldest first, so that a partitioned table goes before its partitions.
    PERFORM walbridge.send(b.plugin, json_build_object('to', b.id, 'kind', 'gone', 'id', one::int8)::text)
    FROM walbridge.bridges b, (SELECT unnest(dropped) ORDER BY 1) gone(one);
    IF dropped IS NOT NULL AND EXISTS (SELECT FROM walbridge.bridges WHERE plugin = 'pglogical') THEN
        DELETE FROM pglogical.replication_set_table WHERE set_reloid::oid = ANY (dropped);
    END IF;
    IF altered IS NOT NULL THEN
        PERFORM walbridge.report_users(altered, NULL, NULL);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'walbridge could not report %: %', TG_TAG, SQLERRM;
END $$;

CREATE OR REPLACE FUNCTION walbridge.on_rewrite() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation oid := pg_event_trigger_table_rewrite_oid();
BEGIN
    -- 2 is a new column's default and 4 a column's new values. The other reasons leave rows as they are.
    IF pg_event_trigger_table_rewrite_reason() & 6 <> 0 AND pg_relation_size(relation) > 0 THEN
        PERFORM walbridge.send(plugin, json_build_object('to', id, 'kind', 'rewritten', 'id', relation::int8)::text)
        FROM walbridge.bridges;
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'walbridge could not report %: %', TG_TAG, SQLERRM;
END $$;

-- What a bridge calls for a table that it finds changed.
CREATE OR REPLACE FUNCTION walbridge.announce(bridge_name text, root regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK TABLE %s IN ACCESS SHARE MODE', root);
    PERFORM walbridge.report(b, root, false) FROM walbridge.bridges b WHERE name = bridge_name;
END $$;

-- Gives a registered bridge its present patterns. False if it is not registered.
CREATE OR REPLACE FUNCTION walbridge.configure(bridge_name text, bridge_id text, patterns jsonb[]) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE walbridge.bridges SET tables = patterns[1], excluded = patterns[2], insert_only = patterns[3]
    WHERE name = bridge_name AND id = bridge_id AND ARRAY[tables, excluded, insert_only] <> patterns;
    RETURN EXISTS (SELECT FROM walbridge.bridges WHERE name = bridge_name AND id = bridge_id);
END $$;

-- Returns how many bridges are left.
CREATE OR REPLACE FUNCTION walbridge.unregister(bridge_name text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bridge walbridge.bridges;
    feed name;
BEGIN
    DELETE FROM walbridge.bridges WHERE name = bridge_name RETURNING * INTO bridge;
    FOR feed IN SELECT unnest(bridge.feeds) WHERE bridge.manages_feeds LOOP
        IF bridge.plugin = 'pgoutput' THEN
            EXECUTE format('DROP PUBLICATION IF EXISTS %I', feed);
        ELSIF to_regnamespace('pglogical') IS NOT NULL THEN
            PERFORM pglogical.drop_replication_set(feed, true);
        END IF;
    END LOOP;
    RETURN (SELECT count(*) FROM walbridge.bridges);
END $$;

CREATE OR REPLACE FUNCTION walbridge.register(
    bridge_name text, bridge_id text, plugin text, feeds name[], manages_feeds boolean, patterns jsonb[]
) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET walbridge.busy = 'on' AS $$
BEGIN
    PERFORM walbridge.unregister(bridge_name);
    INSERT INTO walbridge.bridges
    VALUES (bridge_name, bridge_id, plugin, feeds, manages_feeds, patterns[1], patterns[2], patterns[3]);
    IF plugin = 'pglogical' THEN
        IF NOT EXISTS (SELECT FROM pglogical.local_node) THEN
            -- Nothing ever connects to this address: the node only has to exist.
            PERFORM pglogical.create_node('walbridge', 'dbname=unused');
        END IF;
        PERFORM pglogical.create_replication_set(feeds[1]);
        PERFORM pglogical.create_replication_set(feeds[2], replicate_update := false, replicate_delete := false);
        PERFORM walbridge.enrol(b, 'walbridge.notes', b.feeds[2]) FROM walbridge.bridges b WHERE name = bridge_name;
    ELSIF manages_feeds THEN
        -- Left by a time before the trigger was installed.
        EXECUTE format('DROP PUBLICATION IF EXISTS %I, %I', feeds[1], feeds[2]);
        EXECUTE format('CREATE PUBLICATION %I %s', feeds[1], @with_options@);
        EXECUTE format('CREATE PUBLICATION %I %s', feeds[2], @with_insert_options@);
    END IF;
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA walbridge FROM PUBLIC;

DROP EVENT TRIGGER IF EXISTS walbridge_ddl;
DROP EVENT TRIGGER IF EXISTS walbridge_drop;
DROP EVENT TRIGGER IF EXISTS walbridge_rewrite;
CREATE EVENT TRIGGER walbridge_ddl ON ddl_command_end EXECUTE FUNCTION walbridge.on_ddl();
CREATE EVENT TRIGGER walbridge_drop ON sql_drop EXECUTE FUNCTION walbridge.on_drop();
CREATE EVENT TRIGGER walbridge_rewrite ON table_rewrite EXECUTE FUNCTION walbridge.on_rewrite();
-- ALWAYS, so that they also fire under session_replication_role = replica.
ALTER EVENT TRIGGER walbridge_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER walbridge_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER walbridge_rewrite ENABLE ALWAYS;
