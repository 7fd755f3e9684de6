REVOKE ALL ON ALL FUNCTIONS IN SCHEMA walbridge FROM PUBLIC;

DO $$
DECLARE
    name text;
BEGIN
    -- Default privileges may have opened it to others.
    FOR name IN SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl)
                WHERE oid = 'walbridge.vault'::regclass AND grantee <> relowner
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON walbridge.vault FROM %s', name);
    END LOOP;
    FOR name IN SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                FROM pg_catalog.pg_namespace, pg_catalog.aclexplode(nspacl)
                WHERE nspname = 'walbridge' AND grantee <> nspowner AND privilege_type = 'CREATE'
    LOOP
        EXECUTE pg_catalog.format('REVOKE CREATE ON SCHEMA walbridge FROM %s', name);
    END LOOP;
    -- A bridge's role is granted only some of the functions, so whoever has this one got them all by default.
    -- A role that may replicate could be a bridge's, and keeps them.
    FOR name IN SELECT DISTINCT grantee::regrole::text FROM pg_catalog.pg_proc, pg_catalog.aclexplode(proacl)
                WHERE oid = 'walbridge.run'::regproc AND grantee <> proowner AND NOT EXISTS (
                    SELECT FROM pg_catalog.pg_roles r
                    WHERE r.oid = grantee AND rolreplication
                       OR rolname = 'rds_replication' AND pg_catalog.pg_has_role(grantee, r.oid, 'MEMBER'))
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON ALL FUNCTIONS IN SCHEMA walbridge FROM %s', name);
    END LOOP;
    IF pg_catalog.to_regclass('walbridge.notes') IS NOT NULL THEN
        -- pg_dump needs this. No row is ever visible to another transaction.
        GRANT USAGE ON SCHEMA walbridge TO PUBLIC;
        GRANT SELECT ON walbridge.notes TO PUBLIC;
        -- To shorten the table, vacuum would lock the trigger out.
        IF NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = 'walbridge.notes'::regclass AND reloptions IS NOT NULL) THEN
            PERFORM walbridge.run('ALTER TABLE walbridge.notes SET (vacuum_truncate = false, toast.vacuum_truncate = false)', true);
        END IF;
    END IF;
    -- A publication that was made before an upgrade to PostgreSQL 18.
    FOR name IN SELECT pubname FROM pg_catalog.pg_publication p, pg_catalog.unnest(walbridge.registered()) bridge
                WHERE bridge.plugin = 'pgoutput' AND bridge.manages_feeds AND pubname = ANY (bridge.feeds)
                  AND pg_catalog.to_jsonb(p) ->> 'pubgencols' = 'n'
    LOOP
        EXECUTE pg_catalog.format('ALTER PUBLICATION %I SET (publish_generated_columns = stored)', name);
    END LOOP;
END $$;
