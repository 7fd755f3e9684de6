-- JSON for one table, as tables/describe.py reads it.
(@tree@
SELECT json_build_object(
    'id', c.oid::int8,
    'schema', c.nspname,
    'name', c.relname,
    'partitioned', c.relkind = 'p',
    'key', c.key,
    'via_root', c.relkind = 'p' AND EXISTS (SELECT FROM publications WHERE via_root),
    'row_filter', (SELECT min(row_filter) FROM publications),
    'types', @types@,
    'columns', (
        SELECT json_agg(json_build_object(
            'name', a.attname,
            'number', a.attnum,
            'type', a.atttypid::int8,
            'typmod', a.atttypmod,
            'type_name', format_type(a.atttypid, a.atttypmod),
            'not_null', a.attnotnull,
            'default', CASE WHEN a.atthasdef AND a.attgenerated = '' THEN pg_get_expr(d.adbin, d.adrelid) END,
            'generated', a.attgenerated <> '',
            'has_missing_value', older.lack_it,
            'missing_value', CASE WHEN older.lack_it AND (c.relkind = 'p' OR NOT EXISTS (SELECT FROM tree OFFSET 1)) THEN
                @missing_value@ END,
            'streamed', NOT EXISTS (
                SELECT FROM publications WHERE CASE WHEN listed IS NOT NULL THEN a.attname <> ALL (listed)
                                             ELSE a.attgenerated <> '' AND NOT (a.attgenerated = 's' AND generated) END),
            'stamp', json_build_array(a.xmin::text::int8, coalesce(d.oid::int8, 0))
        ) ORDER BY a.attnum)
        FROM pg_attribute a LEFT JOIN LATERAL (
            SELECT * FROM pg_attrdef WHERE a.atthasdef AND adrelid = a.attrelid AND adnum = a.attnum OFFSET 0) d ON true
        -- A child may have had the column as its own, with values, before its parent gained it.
        CROSS JOIN LATERAL (SELECT a.atthasmissing OR ((c.relkind = 'p' OR c.relhassubclass) AND EXISTS (
            SELECT FROM tree WHERE (SELECT bool_or(atthasmissing OR (c.relkind = 'r' AND attislocal AND attrelid <> c.oid))
                                    FROM pg_attribute WHERE attrelid = tree.oid AND attname = a.attname))) OFFSET 0) older(lack_it)
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
    'partitions', @leaves@
)
FROM relations c WHERE c.oid = @table@)
