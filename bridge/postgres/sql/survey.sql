-- Every table that could be captured, with a cheap value that changes whenever its schema may have.
WITH RECURSIVE tree(root, oid) AS (
    SELECT c.oid, c.oid FROM pg_class c
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't' AND c.oid >= 16384
    UNION ALL
    SELECT tree.root, i.inhrelid
    FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid JOIN pg_class c ON c.oid = i.inhrelid
    WHERE c.relispartition
), versions(oid, version) AS (
    SELECT oid, xmin::text::int8 + relfilenode::int8 FROM pg_class WHERE relkind IN ('r', 'p', 'f')
    UNION ALL SELECT attrelid, xmin::text::int8 FROM pg_attribute WHERE attnum > 0 AND attrelid >= 16384
    UNION ALL SELECT indrelid, xmin::text::int8 FROM pg_index WHERE indisprimary OR indisreplident
    UNION ALL SELECT adrelid, oid::int8 FROM pg_attrdef
    UNION ALL @memberships@
), used_types AS (
    -- A table's row type may be among them.
    SELECT refobjid FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND deptype = 'n'
), shared AS (
    SELECT concat_ws(' ',
        (SELECT sum(xmin::text::int8) FROM pg_enum),
        (SELECT sum(a.xmin::text::int8) FROM pg_attribute a JOIN pg_type t ON t.typrelid = a.attrelid
         WHERE t.oid IN (TABLE used_types) OR t.typarray IN (TABLE used_types)),
        (SELECT sum(xmin::text::int8) FROM pg_publication),
        @schema_memberships@) AS version
)
SELECT sums.root::int8, n.nspname::text, c.relname::text, concat_ws(' ', sums.version, n.xmin, shared.version)
FROM (SELECT root, sum(version) AS version FROM tree JOIN versions USING (oid) GROUP BY root) sums
JOIN pg_class c ON c.oid = sums.root
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN shared
ORDER BY 2, 3
