-- Anyone may write a logical message, so ours carry the bridge's id, which other roles must not learn. But
-- whatever pg_dump needs, they can read. So the id is stored sealed with a secret in a materialized view, whose
-- row is neither dumped nor published. A restored copy gets another secret, and its messages reach no bridge.

-- NULL after a restore of the schema alone.
CREATE OR REPLACE FUNCTION walbridge.secret() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT secret FROM walbridge.vault);
EXCEPTION WHEN lock_not_available THEN
    -- It belongs to the class of errors below, and does not mean that there is no secret.
    RAISE;
WHEN object_not_in_prerequisite_state THEN
    RETURN NULL;
END $$;

DO $$
BEGIN
    IF pg_catalog.to_regclass('walbridge.vault') IS NULL THEN
        -- It reads itself, so a job that refreshes every materialized view changes nothing.
        CREATE MATERIALIZED VIEW walbridge.vault AS
        SELECT coalesce(walbridge.secret(), pg_catalog.gen_random_uuid()::text) AS secret WITH NO DATA;
    END IF;
    IF walbridge.secret() IS NULL THEN
        REFRESH MATERIALIZED VIEW walbridge.vault;
    END IF;
END $$;

-- Seals an id of 32 hexadecimal digits, or unseals it.
CREATE OR REPLACE FUNCTION walbridge.seal(bridge_name text, id text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    pad text := encode(sha256(convert_to(walbridge.secret() || bridge_name, 'UTF8')), 'hex');
    bits bit(128) := ('x' || id)::bit(128) # ('x' || pad)::bit(128);
BEGIN
    RETURN lpad(to_hex(bits::bit(64)::int8), 16, '0') || lpad(to_hex((bits << 64)::bit(64)::int8), 16, '0');
END $$;

-- Any role can set walbridge.working, but none can guess this value for it.
CREATE OR REPLACE FUNCTION walbridge.working_token() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(walbridge.seal('', repeat('0', 32)), 'no secret');
END $$;

CREATE OR REPLACE FUNCTION walbridge.is_own_statement() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(current_setting('walbridge.working', true), '') = '' THEN
        RETURN false;
    END IF;
    RETURN current_setting('walbridge.working') = walbridge.working_token();
END $$;

-- Runs a statement of ours, which the event triggers then ignore. Unless `patient`, it gives up on a lock at once.
CREATE OR REPLACE FUNCTION walbridge.run(statement text, patient boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    timeout text := current_setting('lock_timeout');
    replication_role text := current_setting('session_replication_role');
BEGIN
    PERFORM set_config('walbridge.working', walbridge.working_token(), true),
            set_config('lock_timeout', CASE WHEN patient THEN timeout ELSE '1ms' END, true);
    BEGIN
        EXECUTE statement;
    EXCEPTION WHEN undefined_table OR undefined_function THEN
        -- Someone's event trigger relies on the session's search_path, which must not apply to a superuser. To give up
        -- would leave a table with no key published, and so fail its updates.
        PERFORM set_config('session_replication_role', 'replica', true);
        EXECUTE statement;
        PERFORM set_config('session_replication_role', replication_role, true);
    END;
    PERFORM set_config('walbridge.working', '', true), set_config('lock_timeout', timeout, true);
END $$;
