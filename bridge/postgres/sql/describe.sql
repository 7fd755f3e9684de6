-- JSON for one table, as catalog/describe.py reads it.
(WITH RECURSIVE tree(oid, lineage) AS (
    SELECT @table@::oid, ARRAY[@table@::oid]
    UNION ALL
    SELECT i.inhrelid, tree.lineage || i.inhrelid
    FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid
    WHERE (SELECT relispartition FROM pg_class WHERE oid = i.inhrelid)
), relations AS (
    SELECT r.*, tree.lineage,
           (SELECT nspname FROM pg_namespace WHERE oid = r.relnamespace) AS nspname,
           -- The index that PostgreSQL takes for the identity. Under FULL, a primary key still serves as the key.
           (SELECT json_agg(a.attname ORDER BY k.position)
            FROM pg_index i
            CROSS JOIN LATERAL unnest(i.indkey::int2[]) WITH ORDINALITY k(attnum, position)
            JOIN pg_attribute a ON a.attrelid = r.oid AND a.attnum = k.attnum
            WHERE i.indrelid = r.oid AND i.indimmediate AND i.indisvalid AND k.position <= i.indnkeyatts
              AND CASE r.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
           ) AS key
    FROM tree CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE pg_class.oid = tree.oid OFFSET 0) r
), feeds AS (
    @feeds@
)
SELECT json_build_object(
    'id', c.oid::int8,
    'schema', c.nspname,
    'name', c.relname,
    'partitioned', c.relkind = 'p',
    'key', c.key,
    'via_root', c.relkind = 'p' AND EXISTS (SELECT FROM feeds WHERE via_root),
    'row_filter', (SELECT min(row_filter) FROM feeds),
    'types', @types@,
    'columns', (
        SELECT json_agg(json_build_object(
            'name', a.attname,
            'number', a.attnum,
            'type', a.atttypid::int8,
            'typmod', a.atttypmod,
            'type_name', format_type(a.atttypid, a.atttypmod),
            'not_null', a.attnotnull,
            'default', CASE WHEN a.attgenerated = '' THEN pg_get_expr(d.adbin, d.adrelid) END,
            'generated', a.attgenerated <> '',
            'has_missing_value', a.atthasmissing OR (c.relkind = 'p' AND EXISTS (
                SELECT FROM tree JOIN pg_attribute p ON p.attrelid = tree.oid AND p.attname = a.attname
                WHERE p.atthasmissing)),
            'streamed', NOT EXISTS (
                SELECT FROM feeds WHERE CASE WHEN listed IS NOT NULL THEN a.attname <> ALL (listed)
                                             ELSE a.attgenerated <> '' AND NOT (a.attgenerated = 's' AND generated) END),
            'stamp', json_build_array(a.xmin::text::int8, coalesce(d.oid::int8, 0))
        ) ORDER BY a.attnum)
        FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
    'partitions', (
        SELECT json_agg(json_build_object(
            'id', r.oid::int8,
            'schema', r.nspname,
            'name', r.relname,
            'published', coalesce((
                SELECT CASE WHEN bool_or(everything) THEN 'all' WHEN bool_or(inserts) THEN 'inserts' END
                FROM feeds WHERE feeds.relation = r.oid), 'nothing'),
            -- PostgreSQL fails the application's updates if such a table is published.
            'identity', CASE WHEN r.relreplident = 'f' AND EXISTS (
                SELECT FROM pg_attribute WHERE attrelid = r.oid AND attgenerated = 'v' AND NOT attisdropped
            ) THEN 'v' ELSE r.relreplident::text END,
            'identity_columns', CASE WHEN r.relreplident <> 'f' THEN r.key END,
            'logged', r.relpersistence = 'p' AND r.relkind = 'r',
            'filenode', r.relfilenode::int8,
            -- Asking for the size takes a lock, so it is asked only where the statistics leave a chance.
            'empty', CASE WHEN @measure@ AND r.relpages = 0 AND r.relkind = 'r'
                          THEN coalesce(pg_relation_size(r.oid) = 0, false) ELSE false END
        ) ORDER BY r.oid)
        FROM relations r WHERE r.relkind <> 'p')
)
FROM relations c WHERE c.oid = @table@)
