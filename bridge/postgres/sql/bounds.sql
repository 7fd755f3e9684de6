-- The bound of the leaf `r` at each level from the root down. `column` is the root's number for a key of
-- one column that compares in the ordinary way, and otherwise NULL.
(SELECT json_agg(json_build_object(
    'bound', (SELECT min(pg_get_expr(relpartbound, 0)) FROM pg_class WHERE oid = r.lineage[level]),
    'column', (SELECT root.attnum FROM pg_partitioned_table k
               JOIN pg_attribute own ON own.attrelid = k.partrelid AND own.attnum = k.partattrs[0]
               JOIN pg_attribute root ON root.attrelid = r.lineage[1] AND root.attname = own.attname
               WHERE k.partrelid = r.lineage[level - 1] AND k.partnatts = 1
                 AND (SELECT opcdefault FROM pg_opclass WHERE oid = k.partclass[0])
                 AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = k.partcollation[0] AND NOT collisdeterministic))
) ORDER BY level)
FROM generate_series(2, cardinality(r.lineage)) level)
