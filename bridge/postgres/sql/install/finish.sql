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
