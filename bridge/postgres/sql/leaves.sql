-- JSON for the relations of tree.sql that hold rows.
(SELECT json_agg(json_build_object(
    'id', r.oid::int8,
    'schema', r.nspname,
    'name', r.relname,
    'published', coalesce(published.changes, 'nothing'),
    -- PostgreSQL fails the application's updates if such a table is published.
    'identity', CASE WHEN r.identity = 'f' AND EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = r.oid AND attgenerated = 'v' AND NOT attisdropped
    ) THEN 'v' ELSE r.identity END,
    'identity_columns', CASE WHEN r.identity <> 'f' THEN r.key END,
    'logged', r.relpersistence = 'p' AND r.relkind = 'r',
    'filenode', r.relfilenode::int8,
    -- Asking for the size takes a lock, so it is asked only where the statistics leave a chance.
    'empty', CASE WHEN r.relpages = 0 AND r.relkind = 'r' AND @measure@
                  THEN coalesce(pg_relation_size(r.oid) = 0, false) ELSE false END,
    'bounds', CASE WHEN r.relispartition THEN
        @bounds@ END,
    'memberships', @memberships@
) ORDER BY r.oid)
-- FULL, so that it is never joined by a nested loop, which would take the square of the partitions.
FROM relations r FULL JOIN published ON published.relation = r.oid WHERE coalesce(r.relkind <> 'p', true))
