-- The bridges of this database. They are the constant that walbridge.registered() returns, and not rows: a
-- publication FOR ALL TABLES would carry rows to a subscriber that has no table for them.

CREATE OR REPLACE FUNCTION walbridge.store(bridges walbridge.bridge[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM walbridge.run(format(
        'CREATE OR REPLACE FUNCTION walbridge.registered() RETURNS walbridge.bridge[] LANGUAGE sql STABLE AS %L',
        format('SELECT %L::walbridge.bridge[]', bridges)), true);
END $$;

-- The bridges, which nobody else can change before this transaction ends.
CREATE OR REPLACE FUNCTION walbridge.registered_for_update() RETURNS walbridge.bridge[] LANGUAGE plpgsql AS $$
DECLARE
    bridges walbridge.bridge[];
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('walbridge'), 0);
    -- A call could still run the definition that this session cached before it waited.
    EXECUTE (SELECT prosrc FROM pg_proc WHERE oid = 'walbridge.registered'::regproc) INTO bridges;
    RETURN bridges;
END $$;

DO $$
DECLARE
    bridges walbridge.bridge[] := '{}';
BEGIN
    IF pg_catalog.to_regproc('walbridge.registered') IS NOT NULL THEN
        RETURN;
    END IF;
    IF pg_catalog.to_regclass('walbridge.bridges') IS NOT NULL THEN
        -- Format 1 kept them in a table. It stays until no statement can be using it: see tidy.sql.
        LOCK TABLE walbridge.bridges IN SHARE MODE;
        bridges := ARRAY(
            SELECT (name, walbridge.seal(name, id), plugin, feeds, manages_feeds,
                    ARRAY[tables, excluded, insert_only])::walbridge.bridge
            FROM walbridge.bridges);
    END IF;
    PERFORM walbridge.store(bridges);
END $$;
