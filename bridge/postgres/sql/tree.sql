-- The relation and all its partitions, each with its ancestors from the root down. The trigger plans this once in
-- a session, perhaps while the catalog is small. So each OFFSET 0, here and in the other files, forces an index look-up.
WITH RECURSIVE tree(oid, lineage) AS (
    SELECT @table@::oid, ARRAY(SELECT relid::oid FROM pg_partition_ancestors(@table@) WITH ORDINALITY up(relid, step)
                               WHERE step > 1 ORDER BY step DESC) || @table@::oid
    UNION
    -- Inheritance children, where they are included, stand alone: no publication reaches them through a parent.
    SELECT i.inhrelid, CASE WHEN below.relispartition THEN tree.lineage END || i.inhrelid
    FROM tree CROSS JOIN LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = tree.oid OFFSET 0) i
    CROSS JOIN LATERAL (SELECT relispartition, relpersistence FROM pg_class WHERE oid = i.inhrelid OFFSET 0) below
    WHERE (below.relispartition OR (below.relpersistence <> 't' AND @with_children@))
      AND i.inhrelid <> ALL (tree.lineage)
), relations AS (
    SELECT r.*, tree.lineage, own.identity,
           (SELECT nspname FROM pg_namespace WHERE oid = r.relnamespace) AS nspname,
           -- The index that PostgreSQL takes for the identity. Under FULL, a primary key still serves as the key.
           (SELECT json_agg((SELECT attname FROM pg_attribute WHERE attrelid = r.oid AND attnum = k.attnum)
                            ORDER BY k.position)
            FROM pg_index i CROSS JOIN LATERAL unnest(i.indkey::int2[]) WITH ORDINALITY k(attnum, position)
            WHERE i.indrelid = r.oid AND i.indimmediate AND i.indisvalid AND k.position <= i.indnkeyatts
              AND CASE own.identity WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
           ) AS key
    FROM tree CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE pg_class.oid = tree.oid OFFSET 0) r
    -- A FULL that the trigger has only lent does not count: see install/identity.sql.
    CROSS JOIN LATERAL (SELECT coalesce(CASE WHEN r.relreplident = 'f' THEN (
        SELECT split_part(prosrc, '''', 2) FROM pg_proc
        WHERE proname = concat_ws('_', 'lent', to_regnamespace('walbridge')::oid, r.oid)::name
          AND pronamespace = to_regnamespace('walbridge')
    ) END, r.relreplident::text) OFFSET 0) own(identity)
), publications AS (
    @publications@
), published AS (
    SELECT relation, CASE WHEN bool_or(everything) THEN 'all' WHEN bool_or(inserts) THEN 'inserts' END AS changes
    FROM publications GROUP BY relation
)
