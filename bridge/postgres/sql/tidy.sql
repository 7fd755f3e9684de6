-- Drops what format 1 needed. It must follow the installation in a transaction of its own, and waits only in
-- steps: the application's DDL would queue behind a request for a lock. If it gives up, it can be run again.
DO $$
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    IF pg_catalog.to_regclass('walbridge.bridges') IS NULL THEN
        RETURN;
    END IF;
    FOR attempt IN 1 .. 50 LOOP
        PERFORM pg_catalog.pg_sleep(0.1), pg_catalog.pg_stat_clear_snapshot();
        -- A statement that began before the installation may be inside the old trigger function.
        CONTINUE WHEN attempt < 30 AND EXISTS (
            SELECT FROM pg_catalog.pg_stat_activity
            WHERE datname = pg_catalog.current_database() AND backend_xid IS NOT NULL
              AND state = 'active' AND query_start < pg_catalog.transaction_timestamp() AND pid <> pg_catalog.pg_backend_pid());
        BEGIN
            LOCK TABLE walbridge.bridges NOWAIT;
            IF NOT EXISTS (SELECT FROM pg_catalog.unnest(walbridge.registered()) WHERE plugin = 'pglogical') THEN
                PERFORM walbridge.run('DROP TABLE IF EXISTS walbridge.notes');
            END IF;
            PERFORM walbridge.run('DROP FUNCTION IF EXISTS walbridge.matches, walbridge.is_outdated, walbridge.report_users');
            PERFORM walbridge.run('DROP TABLE walbridge.bridges CASCADE');
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            NULL;
        END;
    END LOOP;
END $$;
