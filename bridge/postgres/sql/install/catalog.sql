-- Questions about the catalog. None of them takes a lock on a table.

-- Under REPEATABLE READ and SERIALIZABLE, queries show the catalog as it was when the transaction began.
-- An undone link may then stand beside the transaction's own link the other way: no walk may follow that circle.
CREATE OR REPLACE FUNCTION walbridge.has_old_snapshot() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.current_setting('transaction_isolation') NOT LIKE 'read %'
$$;

-- The present name, whatever the snapshot shows.
CREATE OR REPLACE FUNCTION walbridge.name_of(catalog regclass, id oid) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT (pg_catalog.pg_identify_object_as_address(catalog, id, 0)).object_names
$$;

CREATE OR REPLACE FUNCTION walbridge.is_table(id oid) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT (pg_catalog.pg_identify_object_as_address('pg_catalog.pg_class'::regclass, id, 0)).type = 'table'
$$;

-- The table under whose name a relation's rows are published.
CREATE OR REPLACE FUNCTION walbridge.root_of(relation oid) RETURNS oid LANGUAGE sql STABLE AS $$
    SELECT coalesce(pg_catalog.pg_partition_root(relation)::oid, relation)
$$;

-- The relation, its partitions and the tables that inherit from it.
CREATE OR REPLACE FUNCTION walbridge.family(relation oid) RETURNS oid[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(WITH RECURSIVE family(id) AS (
        SELECT relation UNION SELECT inhrelid
        FROM family CROSS JOIN LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = id OFFSET 0) children
    ) SELECT id FROM family);
END $$;

-- `expressions` has regular expressions over schema || chr(1) || table: under that name in lower case or,
-- for any name, under ''.
CREATE OR REPLACE FUNCTION walbridge.is_listed(expressions jsonb, qualified text[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    whole text COLLATE "C" := qualified[1] || chr(1) || qualified[2];
BEGIN
    RETURN coalesce(whole ~ (expressions ->> lower(whole)) OR whole ~ (expressions ->> ''), false);
END $$;

-- Which of a table's changes the bridge wants: 'all', 'inserts' or 'nothing'.
CREATE OR REPLACE FUNCTION walbridge.wanted(bridge walbridge.bridge, root oid) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    qualified text[] := walbridge.name_of('pg_class', root);
BEGIN
    RETURN CASE
        WHEN qualified[1] ~ '^(pg_.*|information_schema|pglogical|walbridge)$'
             OR NOT walbridge.is_listed(bridge.patterns[1], qualified)
             OR walbridge.is_listed(bridge.patterns[2], qualified) THEN 'nothing'
        WHEN walbridge.is_listed(bridge.patterns[3], qualified) THEN 'inserts'
        ELSE 'all' END;
END $$;

CREATE OR REPLACE FUNCTION walbridge.includes_children(bridge walbridge.bridge, relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN bridge.patterns[4] IS NOT NULL
       AND EXISTS (SELECT FROM pg_class WHERE oid = relation AND relkind = 'r' AND NOT relispartition)
       AND walbridge.is_listed(bridge.patterns[4], walbridge.name_of('pg_class', relation))
       AND walbridge.wanted(bridge, relation) <> 'nothing';
END $$;

-- As root_of, for a bridge that may publish inheritance children under their parent's name.
CREATE OR REPLACE FUNCTION walbridge.root_for(bridge walbridge.bridge, relation oid) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF bridge.patterns[4] IS NULL THEN
        RETURN walbridge.root_of(relation);
    END IF;
    RETURN coalesce((
        WITH RECURSIVE up(id, below) AS (
            SELECT relation, '{}'::oid[]
            UNION ALL
            SELECT inhparent, below || id FROM up JOIN pg_inherits ON inhrelid = id WHERE inhparent <> ALL (below)
        ) SELECT id FROM up WHERE walbridge.includes_children(bridge, id) ORDER BY cardinality(below) DESC LIMIT 1
    ), walbridge.root_of(relation));
END $$;

-- The relations on which this transaction keeps out other DDL, other writers, and everyone; and the id under
-- which the statement wrote. A subtransaction that has ended holds no lock on its id, so that is the youngest.
CREATE OR REPLACE FUNCTION walbridge.own_locks(
    OUT against_ddl oid[], OUT against_writes oid[], OUT against_reads oid[], OUT writer xid
) LANGUAGE plpgsql AS $$
BEGIN
    SELECT coalesce(array_agg(relation) FILTER (WHERE locktype = 'relation'), '{}'),
           coalesce(array_agg(relation) FILTER (WHERE locktype = 'relation' AND mode <> 'ShareUpdateExclusiveLock'), '{}'),
           coalesce(array_agg(relation) FILTER (WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock'), '{}'),
           (array_agg(transactionid ORDER BY age(transactionid)) FILTER (WHERE locktype = 'transactionid'))[1]
    INTO against_ddl, against_writes, against_reads, writer
    FROM pg_locks
    WHERE pid = pg_backend_pid() AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock', 'SIReadLock');
END $$;

-- Whether a catalog row was written since this transaction began to write.
CREATE OR REPLACE FUNCTION walbridge.is_recent(writer xid) RETURNS boolean LANGUAGE sql STABLE AS $$
    -- A frozen row keeps its id, which may come to look like one of the far future.
    SELECT pg_catalog.age(writer) BETWEEN -1000000 AND 0
$$;

-- Whether a table has just been made, renamed or moved. Its row type then has too.
CREATE OR REPLACE FUNCTION walbridge.has_new_name(relation oid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_type WHERE oid = (SELECT min(reltype) FROM pg_class WHERE oid = relation)
                   AND walbridge.is_recent(xmin));
END $$;

-- Whether the snapshot hides what another transaction has since done to one of the relations.
CREATE OR REPLACE FUNCTION walbridge.is_any_outdated(relations oid[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM unnest(relations) id
        -- A table made since shows in pg_class once this transaction has altered it. Its system columns never show.
        WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND attnum = -1 OFFSET 0) OR EXISTS (
            SELECT FROM (SELECT xmax AS remover FROM pg_class WHERE oid = id
                         UNION ALL SELECT xmax FROM pg_attribute WHERE attrelid = id
                         UNION ALL SELECT xmax FROM pg_index WHERE indrelid = id) versions
            WHERE remover <> 0 AND age(remover) <= age(pg_snapshot_xmin(pg_current_snapshot())::xid)));
END $$;

-- PostgreSQL reports ATTACH and DETACH PARTITION as any other ALTER TABLE of the parent. What tells them apart is
-- the catalog row that the transaction wrote last. Both results are NULL if that row describes the parent itself.
-- One of them may be from an earlier statement, and is still true.
CREATE OR REPLACE FUNCTION walbridge.moved_partition(
    parent oid, locked oid[], writer xid, OUT attached oid, OUT detached oid
) LANGUAGE plpgsql AS $$
DECLARE
    attached_at int8;
    detached_at int8;
BEGIN
    SELECT inhrelid, cmin::text::int8 INTO attached, attached_at
    FROM pg_inherits WHERE inhparent = parent AND xmin = writer ORDER BY 2 DESC LIMIT 1;
    SELECT oid, cmin::text::int8 INTO detached, detached_at FROM pg_class
    WHERE oid = ANY (locked) AND xmin = writer AND relkind IN ('r', 'p', 'f') AND NOT relispartition
      AND oid <> walbridge.root_of(parent) ORDER BY 2 DESC LIMIT 1;
    IF EXISTS (SELECT FROM (SELECT xmin, cmin FROM pg_class WHERE oid = parent
                            UNION ALL SELECT xmin, cmin FROM pg_attribute WHERE attrelid = parent
                            UNION ALL SELECT xmin, cmin FROM pg_index WHERE indrelid = parent) own(written_by, command)
               WHERE written_by = writer AND command::text::int8 >= greatest(attached_at, detached_at)) THEN
        attached := NULL;
        detached := NULL;
    END IF;
END $$;
