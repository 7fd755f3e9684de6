-- pglogical drops logical messages, so its control messages are rows. Each is deleted at once; the WAL keeps it.
DO $$
BEGIN
    IF pg_catalog.to_regclass('walbridge.notes') IS NULL THEN
        CREATE TABLE walbridge.notes (body text NOT NULL);
        ALTER TABLE walbridge.notes REPLICA IDENTITY FULL;
    END IF;
END $$;

-- Enrolling a table deletes a row here. PostgreSQL would refuse that once someone publishes ALL TABLES.
DO $$
BEGIN
    IF (SELECT relreplident <> 'f' FROM pg_catalog.pg_class WHERE oid = 'pglogical.depend'::regclass) THEN
        PERFORM walbridge.run('ALTER TABLE pglogical.depend REPLICA IDENTITY FULL', true);
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    NULL;
END $$;

-- pglogical looks up its node, as the current role, at every DROP and TRUNCATE. So with the extension alone only
-- superusers can run those. Its functions check no privileges, so they stay with the roles that had them.
-- Where pglogical has a node of someone else's, that is theirs to arrange.
DO $$
DECLARE
    name text;
BEGIN
    IF pg_catalog.has_schema_privilege('public', 'pglogical', 'USAGE')
       OR EXISTS (SELECT FROM pglogical.local_node JOIN pglogical.node USING (node_id) WHERE node_name <> 'walbridge') THEN
        RETURN;
    END IF;
    FOR name IN SELECT DISTINCT grantee::regrole::text FROM pg_catalog.pg_namespace, pg_catalog.aclexplode(nspacl)
                WHERE nspname = 'pglogical' AND privilege_type = 'USAGE'
    LOOP
        EXECUTE pg_catalog.format('GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA pglogical TO %s', name);
    END LOOP;
    REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA pglogical FROM PUBLIC;
    -- A service may keep the functions to itself, and then the statement above only warns.
    IF NOT pg_catalog.has_function_privilege('public', 'pglogical.drop_node'::regproc, 'EXECUTE') THEN
        GRANT USAGE ON SCHEMA pglogical TO PUBLIC;
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE WARNING 'other roles may need USAGE on the schema pglogical to run DROP and TRUNCATE';
END $$;
