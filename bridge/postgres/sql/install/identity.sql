-- PostgreSQL refuses UPDATE and DELETE on a published table with no replica identity. Such a table leaves the
-- publication at once, unless another open transaction has that locked. Then it is lent REPLICA IDENTITY FULL.
-- A function records each loan and returns the table's own setting. Its name has the schema's oid, so that it
-- means nothing in a restored copy.

CREATE OR REPLACE FUNCTION walbridge.loan_name(relation oid) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.concat_ws('_', 'walbridge.lent', pg_catalog.to_regnamespace('walbridge')::oid, relation)
$$;

CREATE OR REPLACE FUNCTION walbridge.lend_identity(relation regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    own text := (SELECT min(relreplident::text) FROM pg_class WHERE oid = relation);
BEGIN
    IF own IS DISTINCT FROM 'f' THEN
        PERFORM walbridge.run(format('ALTER TABLE ONLY %s REPLICA IDENTITY FULL', relation));
        -- An identity whose index is gone behaves as NOTHING, and cannot be set again.
        PERFORM walbridge.run(format('CREATE OR REPLACE FUNCTION %s() RETURNS text LANGUAGE sql AS %L',
                                     walbridge.loan_name(relation),
                                     format('SELECT %L', CASE WHEN own IN ('i', 'n') THEN 'n' ELSE 'd' END)));
    END IF;
END $$;

-- Ends the loan to a relation, if it has one. The caller then enrols it, which lends again if it must.
CREATE OR REPLACE FUNCTION walbridge.end_loan(relation regclass, by_trigger boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    loan regproc := to_regproc(walbridge.loan_name(relation));
    own text;
    callers text;
BEGIN
    IF loan IS NULL THEN
        RETURN;
    END IF;
    GET DIAGNOSTICS callers = PG_CONTEXT;
    -- Where the application has chosen FULL itself, only its statement shows that.
    IF EXISTS (SELECT FROM pg_class WHERE oid = relation AND relreplident = 'f')
       AND NOT (by_trigger AND concat(current_query(), callers) ~* 'replica\s+identity\s+full') THEN
        IF by_trigger AND relation <> ALL ((walbridge.own_locks()).against_reads) THEN
            RETURN;
        END IF;
        EXECUTE format('SELECT %s()', loan) INTO own;
        PERFORM walbridge.run(format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', relation,
                                     CASE own WHEN 'd' THEN 'DEFAULT' ELSE 'NOTHING' END), NOT by_trigger);
    END IF;
    PERFORM walbridge.run(format('DROP FUNCTION %s', loan));
END $$;
