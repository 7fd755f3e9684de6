-- The schema walbridge, format 2. It tells each bridge about changes to tables, in the WAL, beside the rows.
-- A DBA's path may have schemas in which other roles can put a function that fits a call better.
SET LOCAL search_path = pg_catalog, pg_temp;
CREATE SCHEMA IF NOT EXISTS walbridge;

DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_roles r ON r.oid = n.nspowner
                   WHERE n.nspname = 'walbridge' AND (r.rolsuper OR r.rolname = current_user)) THEN
        RAISE 'the schema walbridge belongs to another role, which could alter what runs in it'
            USING HINT = 'Connect as that role, rename that schema, or make a superuser its owner.';
    END IF;
    -- Several bridges may be set up at once.
    PERFORM pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtext('walbridge'), 0);
    IF pg_catalog.to_regtype('walbridge.bridge') IS NULL THEN
        CREATE TYPE walbridge.bridge AS (
            name text,
            sealed_id text,
            plugin text,
            -- `feeds` is format 1's word for the publications or replication sets: for all changes, then for inserts only.
            feeds name[],
            -- False where someone else maintains the publication.
            manages_feeds boolean,
            -- For the selected, the excluded and the insert-only tables: see walbridge.is_listed.
            patterns jsonb[]
        );
    END IF;
END $$;

CREATE OR REPLACE FUNCTION walbridge.format_version() RETURNS integer LANGUAGE sql AS 'SELECT 2';
