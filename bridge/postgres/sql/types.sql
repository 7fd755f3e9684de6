-- JSON for the types that a query selects, and for every type that they are made of.
(WITH RECURSIVE used(oid) AS (
    @type_oids@
    UNION
    SELECT part.oid
    FROM used CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE pg_type.oid = used.oid OFFSET 0) t
    CROSS JOIN LATERAL (
        SELECT t.typbasetype
        UNION ALL SELECT t.typelem WHERE t.typlen = -1
        UNION ALL SELECT rngsubtype FROM pg_range WHERE t.typtype = 'r' AND rngtypid = t.oid
        UNION ALL SELECT rngtypid FROM pg_range WHERE t.typtype = 'm' AND rngmultitypid = t.oid
        UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
    ) part(oid)
    WHERE part.oid <> 0
)
SELECT json_agg(json_build_object(
    'oid', t.oid::int8,
    'schema', (SELECT nspname FROM pg_namespace WHERE oid = t.typnamespace),
    'name', t.typname,
    'kind', CASE t.typtype
        WHEN 'd' THEN 'domain' WHEN 'e' THEN 'enum' WHEN 'r' THEN 'range' WHEN 'm' THEN 'multirange'
        WHEN 'c' THEN 'composite'
        ELSE CASE WHEN t.typinput = 'array_in'::regproc THEN 'array' ELSE 'base' END END,
    'inner', CASE
        WHEN t.typtype = 'd' THEN t.typbasetype
        WHEN t.typtype = 'r' THEN (SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)
        WHEN t.typtype = 'm' THEN (SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid)
        WHEN t.typinput = 'array_in'::regproc THEN t.typelem END::int8,
    'typmod', t.typtypmod,
    'delimiter', t.typdelim,
    'extension', (SELECT (SELECT extname FROM pg_extension WHERE oid = d.refobjid) FROM pg_depend d
                  WHERE d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e'),
    'labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
    'member_ids', CASE t.typtype
        WHEN 'e' THEN (SELECT json_agg(oid::int8 ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid)
        WHEN 'c' THEN (SELECT json_agg(attnum ORDER BY attnum)
                       FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped) END,
    'fields', (SELECT json_agg(json_build_array(attname, atttypid::int8, atttypmod) ORDER BY attnum)
               FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
))
FROM used CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE pg_type.oid = used.oid OFFSET 0) t)
