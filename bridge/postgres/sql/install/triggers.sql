-- The event triggers. The application's DDL never fails on their account: they log their own errors, and the
-- bridge's look at the catalog finds the change.

CREATE OR REPLACE FUNCTION walbridge.on_ddl() RETURNS event_trigger LANGUAGE plpgsql @entry@ AS $$
DECLARE
    relations oid[];
    types oid[];
    schemas oid[];
    is_new boolean;
BEGIN
    IF TG_TAG NOT IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA',
                      'CREATE VIEW', 'ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER INDEX', 'ALTER VIEW',
                      'ALTER MATERIALIZED VIEW', 'ALTER TYPE', 'ALTER SCHEMA') OR walbridge.is_own_statement() THEN
        RETURN;
    END IF;
    SELECT array_agg(DISTINCT objid) FILTER (WHERE classid = 'pg_class'::regclass AND object_type NOT IN ('index', 'sequence')),
           array_agg(objid) FILTER (WHERE classid = 'pg_type'::regclass AND command_tag = 'ALTER TYPE'),
           array_agg(objid) FILTER (WHERE classid = 'pg_namespace'::regclass AND command_tag = 'ALTER SCHEMA')
    INTO relations, types, schemas
    FROM pg_event_trigger_ddl_commands() WHERE schema_name IS DISTINCT FROM 'pg_temp';
    is_new := TG_TAG NOT LIKE 'ALTER%' AND TG_TAG <> 'CREATE VIEW';
    IF relations IS NOT NULL THEN
        PERFORM walbridge.report_relations(relations, is_new, true);
    END IF;
    IF types IS NOT NULL THEN
        PERFORM walbridge.report_types(types);
    END IF;
    IF schemas IS NOT NULL THEN
        PERFORM walbridge.report_schema(schemas[1]);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'walbridge could not report %: %', TG_TAG, SQLERRM;
END $$;

CREATE OR REPLACE FUNCTION walbridge.report_dropped(dropped oid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    bridge walbridge.bridge;
    relation oid;
BEGIN
    PERFORM walbridge.tell_all('dropped', json_build_object('ids', dropped::int8[]));
    FOREACH relation IN ARRAY dropped LOOP
        PERFORM walbridge.end_loan(relation, true);
    END LOOP;
    FOREACH bridge IN ARRAY walbridge.registered() LOOP
        -- Under SERIALIZABLE that is left to the bridge: see walbridge.claim.
        CONTINUE WHEN bridge.plugin <> 'pglogical' OR current_setting('transaction_isolation') = 'serializable';
        BEGIN
            FOREACH relation IN ARRAY dropped LOOP
                DELETE FROM pglogical.replication_set_table WHERE set_reloid = relation
                AND set_id = ANY (ARRAY(SELECT set_id FROM pglogical.replication_set WHERE set_name = ANY (bridge.feeds)));
            END LOOP;
        EXCEPTION WHEN OTHERS THEN
            RAISE LOG 'walbridge could not tidy the replication sets: %', SQLERRM;
        END;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION walbridge.on_drop() RETURNS event_trigger LANGUAGE plpgsql @entry@ AS $$
DECLARE
    dropped oid[];
    altered oid[];
    lost_index boolean;
    lost_constraint boolean;
    locked oid;
BEGIN
    IF TG_TAG = 'ALTER PUBLICATION' OR walbridge.is_own_statement() THEN
        RETURN;
    END IF;
    -- on_ddl follows an ALTER TABLE, and reports the columns that it dropped.
    SELECT array_agg(objid) FILTER (WHERE object_type IN ('table', 'foreign table')),
           array_agg(objid) FILTER (WHERE classid = 'pg_class'::regclass AND objsubid > 0 AND TG_TAG <> 'ALTER TABLE'),
           bool_or(object_type = 'index'), bool_or(object_type = 'table constraint')
    INTO dropped, altered, lost_index, lost_constraint
    FROM pg_event_trigger_dropped_objects() WHERE NOT is_temporary;
    IF dropped IS NOT NULL THEN
        PERFORM walbridge.report_dropped(dropped);
    END IF;
    IF lost_index AND lost_constraint AND TG_TAG <> 'DROP TABLE' THEN
        -- A key that goes leaves no catalog row behind, so on_ddl could take that for an earlier ATTACH PARTITION.
        altered := altered || ARRAY(
            SELECT DISTINCT c.oid FROM pg_event_trigger_dropped_objects() gone
            JOIN pg_class c ON c.relname = gone.address_names[2]::name
                           AND c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = gone.address_names[1]::name)
            WHERE gone.object_type = 'table constraint' AND NOT gone.is_temporary
              AND (c.relkind = 'p' OR TG_TAG <> 'ALTER TABLE'));
    END IF;
    IF lost_index AND TG_TAG NOT IN ('DROP TABLE', 'ALTER TABLE') THEN
        -- Which table a dropped index was on is no longer recorded, but the statement has locked it.
        FOR locked IN SELECT relation FROM pg_lock_status() WHERE pid = pg_backend_pid() AND locktype = 'relation'
                      AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock', 'SIReadLock') LOOP
            IF walbridge.has_old_snapshot() AND walbridge.is_table(locked)
               OR EXISTS (SELECT FROM pg_class WHERE oid = locked AND relreplident = 'i') THEN
                IF pg_get_replica_identity_index(locked) IS NULL THEN
                    altered := altered || locked;
                END IF;
            END IF;
        END LOOP;
    END IF;
    IF altered <> '{}' THEN
        PERFORM walbridge.report_relations(ARRAY(SELECT DISTINCT unnest(altered) ORDER BY 1), false, false);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'walbridge could not report %: %', TG_TAG, SQLERRM;
END $$;

CREATE OR REPLACE FUNCTION walbridge.on_rewrite() RETURNS event_trigger LANGUAGE plpgsql @entry@ AS $$
DECLARE
    relation oid := pg_event_trigger_table_rewrite_oid();
BEGIN
    -- 2 is a new column's default and 4 a column's new values. The other reasons leave rows as they are.
    IF pg_event_trigger_table_rewrite_reason() & 6 <> 0 AND pg_relation_size(relation) > 0 THEN
        PERFORM walbridge.tell_all('rewritten', json_build_object('id', relation::int8));
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'walbridge could not report %: %', TG_TAG, SQLERRM;
END $$;

-- A dump adds each table to our publications after its key, when on_ddl has just done so. That would fail, so
-- the table is taken out for the statement to add it again. Only the statement's text can tell which it is.
CREATE OR REPLACE FUNCTION walbridge.on_restore() RETURNS event_trigger LANGUAGE plpgsql @entry@ AS $$
DECLARE
    named text[] := regexp_match(current_query(), '^(?:\s|--[^\n]*\n)*ALTER PUBLICATION (\S+) ADD TABLE ONLY ([^;]+);\s*$');
    bridge walbridge.bridge;
    feed name;
BEGIN
    IF named IS NULL OR walbridge.is_own_statement() THEN
        RETURN;
    END IF;
    feed := (parse_ident(named[1]))[1];
    FOREACH bridge IN ARRAY walbridge.registered() LOOP
        IF bridge.manages_feeds AND bridge.plugin = 'pgoutput' AND feed = ANY (bridge.feeds)
           AND walbridge.is_member(bridge, feed, to_regclass(named[2]))
           AND EXISTS (SELECT FROM pg_publication WHERE pubname = feed AND pg_has_role(session_user, pubowner, 'USAGE')) THEN
            -- The statement itself is about to wait for the same locks.
            PERFORM walbridge.run(format('ALTER PUBLICATION %I DROP TABLE ONLY %s', feed, to_regclass(named[2])), true);
        END IF;
    END LOOP;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'walbridge could not make way for %: %', TG_TAG, SQLERRM;
END $$;

DO $$
DECLARE
    wanted record;
BEGIN
    FOR wanted IN
        SELECT name, event, function, evtenabled
        FROM (VALUES ('walbridge_ddl', 'ddl_command_end', 'on_ddl'),
                     ('walbridge_drop', 'sql_drop', 'on_drop'),
                     ('walbridge_rewrite', 'table_rewrite', 'on_rewrite'),
                     ('walbridge_restore', 'ddl_command_start WHEN TAG IN (''ALTER PUBLICATION'')', 'on_restore')
             ) triggers(name, event, function)
        LEFT JOIN pg_catalog.pg_event_trigger ON evtname = name
    LOOP
        -- One that is as it should be is left alone, because the bridge takes any change to it for a gap.
        IF wanted.evtenabled IS NULL THEN
            EXECUTE pg_catalog.format('CREATE EVENT TRIGGER %I ON %s EXECUTE FUNCTION walbridge.%I()',
                                      wanted.name, wanted.event, wanted.function);
        END IF;
        -- ALWAYS, so that it also fires under session_replication_role = replica.
        IF wanted.evtenabled IS DISTINCT FROM 'A' THEN
            EXECUTE pg_catalog.format('ALTER EVENT TRIGGER %I ENABLE ALWAYS', wanted.name);
        END IF;
    END LOOP;
END $$;
