-- The oracle: triggers note each change in a table that the bridge does not capture. The notes commit or
-- roll back with the change. Row locks put the notes of one key in commit order.
CREATE SCHEMA oracle;
CREATE SEQUENCE oracle.stamps;
CREATE TABLE oracle.padding (number int);
CREATE TABLE oracle.changes (
    number bigint GENERATED ALWAYS AS IDENTITY,
    xid bigint NOT NULL DEFAULT pg_current_xact_id()::xid::text::bigint,
    table_name text NOT NULL,
    op text NOT NULL,
    id bigint,
    stamp bigint,
    digest text
);

CREATE FUNCTION oracle.note() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    moved boolean := TG_OP = 'UPDATE' AND OLD.id <> NEW.id;
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        INSERT INTO oracle.changes (table_name, op) VALUES (TG_TABLE_NAME, 't');
    END IF;
    IF TG_OP = 'DELETE' OR moved THEN
        INSERT INTO oracle.changes (table_name, op, id) VALUES (TG_TABLE_NAME, 'd', OLD.id);
    END IF;
    IF TG_OP IN ('INSERT', 'UPDATE') THEN
        INSERT INTO oracle.changes (table_name, op, id, stamp, digest)
        VALUES (TG_TABLE_NAME, CASE WHEN TG_OP = 'INSERT' OR moved THEN 'c' ELSE 'u' END,
                NEW.id, NEW.stamp, md5(NEW.body));
    END IF;
    RETURN NULL;
END $$;

-- Every version of a row has a stamp of its own, so no two changes look alike.
CREATE PROCEDURE oracle.create_table(name text, keyed boolean) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        CREATE TABLE public.%1$I (id bigint %2$s, stamp bigint DEFAULT nextval('oracle.stamps'), body text);
        ALTER TABLE public.%1$I ALTER body SET STORAGE EXTERNAL;
        CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON public.%1$I
            FOR EACH ROW EXECUTE FUNCTION oracle.note();
        CREATE TRIGGER note_truncate AFTER TRUNCATE ON public.%1$I EXECUTE FUNCTION oracle.note();
    $sql$, name, CASE WHEN keyed THEN 'PRIMARY KEY' ELSE '' END);
END $$;

CALL oracle.create_table('accounts', true);
CALL oracle.create_table('documents', true);
CALL oracle.create_table('events', false);
CALL oracle.create_table('outbox', true);
ALTER TABLE outbox ADD aggregatetype text, ADD aggregateid text;
CREATE FUNCTION oracle.emit() RETURNS void LANGUAGE sql AS $$
    INSERT INTO outbox (id, aggregatetype, aggregateid, body)
    SELECT n, 'kind' || n % 2, 'key' || n % 5, 'event ' || n FROM nextval('oracle.stamps') n
$$;
SELECT oracle.emit() FROM generate_series(1, 10);
INSERT INTO accounts (id, body) SELECT n, 'account ' || n FROM generate_series(1, 300) n;
INSERT INTO documents (id, body) SELECT n, repeat(md5(n::text), 80) FROM generate_series(1, 150) n;
INSERT INTO events (id, body) SELECT -n, 'event' FROM generate_series(1, 100) n;
-- These rows reach Kafka through the first snapshot.
UPDATE oracle.changes SET op = 'r';
